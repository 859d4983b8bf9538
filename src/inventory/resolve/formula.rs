//! Formulas: `r{rack}c{chassis}`, `{slot*2:02x}`, `10.0.0.10+{n}`.

use std::net::Ipv4Addr;

use crate::inventory::HardwareAddress;
use crate::inventory::format::Value;
use crate::inventory::format::scalars::Scalar;
use crate::inventory::report::Reporter;

const FIX: &str = "`{...}` holds whole-number arithmetic (+ - * / % and brackets) over rack, chassis, slot or n, then an optional format such as :02 or :02x";
const OVERFLOW: &str = "its result is too large";

/// What a formula may use. `n` is the last number in the node's name.
#[derive(Clone, Copy, Default)]
pub struct Variables {
    pub rack: Option<u32>,
    pub chassis: Option<u32>,
    pub slot: Option<u32>,
    pub n: Option<i64>,
}

impl Variables {
    /// Evaluates a formula for `subject`, and reads the result as a `scalar`.
    pub fn apply<T: std::str::FromStr>(
        &self,
        formula: &Value,
        scalar: &Scalar,
        subject: &str,
        report: &mut Reporter,
    ) -> Option<T> {
        match self.evaluate(formula.as_text()?) {
            Ok(text) => {
                let canonical = (scalar.read)(&text);
                if canonical.is_none() {
                    report.error(
                        formula.span,
                        format!("{subject} gets `{text}`, which is not {}", scalar.what),
                        scalar.fix,
                    );
                }
                canonical?.parse().ok()
            }
            Err(cause) => {
                report.error(
                    formula.span,
                    format!("this formula fails for {subject}: {cause}"),
                    FIX,
                );
                None
            }
        }
    }

    fn evaluate(&self, formula: &str) -> Result<String, String> {
        let (mut text, mut rest) = (String::new(), formula);
        while let Some((literal, after)) = rest.split_once('{') {
            let inside;
            (inside, rest) = after.split_once('}').ok_or("a `}` is missing")?;
            let (expression, format) = inside.split_once(':').unwrap_or((inside, ""));
            let number = self.calculate(expression)?;
            text += literal;
            text = match text.trim_end().strip_suffix('+') {
                Some(base) => add(base.trim_end(), number)?,
                None => text + &formatted(number, format.trim())?,
            };
        }
        Ok(text + rest)
    }

    fn calculate(&self, expression: &str) -> Result<i64, String> {
        let mut calculator = Calculator {
            variables: self,
            rest: expression,
        };
        let number = calculator.sum()?;
        match calculator.rest.trim() {
            "" => Ok(number),
            rest => Err(format!("`{rest}` is not expected there")),
        }
    }

    fn named(&self, name: &str) -> Result<i64, String> {
        let value = match name {
            "rack" => self.rack.map(i64::from),
            "chassis" => self.chassis.map(i64::from),
            "slot" => self.slot.map(i64::from),
            "n" => self.n,
            "" => return Err("a number or a variable is missing".into()),
            _ => {
                return name
                    .parse()
                    .map_err(|_| format!("`{name}` is neither a number nor a variable"));
            }
        };
        value.ok_or_else(|| format!("`{name}` has no value there"))
    }
}

/// Evaluates integer arithmetic. Recursion is bounded by the length of a formula.
struct Calculator<'a> {
    variables: &'a Variables,
    rest: &'a str,
}

impl Calculator<'_> {
    fn take(&mut self, symbols: &[char]) -> Option<char> {
        let rest = self.rest.trim_start();
        self.rest = rest.strip_prefix(symbols)?;
        rest.chars().next()
    }

    fn sum(&mut self) -> Result<i64, String> {
        let mut total = self.product()?;
        while let Some(operator) = self.take(&['+', '-']) {
            let operate = if operator == '+' {
                i64::checked_add
            } else {
                i64::checked_sub
            };
            total = operate(total, self.product()?).ok_or(OVERFLOW)?;
        }
        Ok(total)
    }

    fn product(&mut self) -> Result<i64, String> {
        let mut total = self.factor()?;
        while let Some(operator) = self.take(&['*', '/', '%']) {
            let result = match (operator, self.factor()?) {
                ('*', factor) => total.checked_mul(factor),
                (_, 0) => return Err("it divides by zero".into()),
                ('/', divisor) => total.checked_div_euclid(divisor),
                (_, divisor) => total.checked_rem_euclid(divisor),
            };
            total = result.ok_or(OVERFLOW)?;
        }
        Ok(total)
    }

    fn factor(&mut self) -> Result<i64, String> {
        match self.take(&['(', '-']) {
            Some('-') => Ok(self.factor()?.checked_neg().ok_or(OVERFLOW)?),
            Some(_) => {
                let inside = self.sum()?;
                self.take(&[')']).ok_or("a `)` is missing")?;
                Ok(inside)
            }
            None => {
                let rest = self.rest.trim_start();
                let end = rest.find(|c: char| !c.is_ascii_alphanumeric());
                let name;
                (name, self.rest) = rest.split_at(end.unwrap_or(rest.len()));
                self.variables.named(name)
            }
        }
    }
}

fn formatted(number: i64, format: &str) -> Result<String, String> {
    if number < 0 {
        return Err(format!("its result, {number}, is negative"));
    }
    let padding = format.strip_suffix(['d', 'x', 'X']).unwrap_or(format);
    let width = match padding.parse() {
        Ok(width @ 0..=20) if padding.starts_with('0') => width,
        _ if padding.is_empty() => 0,
        _ => return Err(format!("`:{format}` is not a format")),
    };
    Ok(match format.chars().last() {
        Some('x') => format!("{number:0width$x}"),
        Some('X') => format!("{number:0width$X}"),
        _ => format!("{number:0width$}"),
    })
}

/// Adds to an IPv4 or a MAC address, with carry.
fn add(base: &str, amount: i64) -> Result<String, String> {
    if let Ok(address) = base.parse::<Ipv4Addr>() {
        let sum = amount
            .checked_add(address.to_bits().into())
            .and_then(|sum| sum.try_into().ok());
        return Ok(Ipv4Addr::from_bits(sum.ok_or(OVERFLOW)?).to_string());
    }
    let mac: HardwareAddress = base
        .parse()
        .map_err(|_| format!("`{base}`, before the `+`, is not an address"))?;
    let value = mac
        .bytes()
        .iter()
        .fold(0, |value, &byte| value << 8 | u64::from(byte));
    let width = 2 * mac.bytes().len();
    let sum = format!(
        "{:0width$x}",
        value.checked_add_signed(amount).ok_or(OVERFLOW)?
    );
    Ok(sum
        .parse::<HardwareAddress>()
        .map_err(|_| OVERFLOW)?
        .to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    const BLADE: Variables = Variables {
        rack: Some(2),
        chassis: Some(3),
        slot: Some(7),
        n: Some(300),
    };

    #[test]
    fn arithmetic_formats_and_carry() {
        for (formula, result) in [
            ("r{rack}c{chassis}b{slot:02}", "r2c3b07"),
            ("{chassis*20+slot}", "67"),
            ("{ 2 + chassis * (slot - 1) }", "20"),
            ("{20-5-slot}/{n/7/2}/{n%256}/{-slot+8}", "8/21/44/1"),
            ("{n:x}-{n:04X}-{slot:03d}", "12c-012C-007"),
            ("10.0.0.10+{n}", "10.0.1.54"),
            ("10.{rack}.1.0 + {slot-8}", "10.2.0.255"),
            ("02:00:00:00:00:ff+{rack}", "02:00:00:00:01:01"),
        ] {
            assert_eq!(BLADE.evaluate(formula).as_deref(), Ok(result), "{formula}");
        }
    }

    #[test]
    fn each_mistake_names_its_cause() {
        for (formula, cause) in [
            ("{slot", "`}` is missing"),
            ("{(slot}", "`)` is missing"),
            ("{slot+}", "variable is missing"),
            ("{slto}", "`slto` is neither"),
            ("{slot 2}", "`2` is not expected"),
            ("{slot/(rack-2)}", "divides by zero"),
            ("{slot-8}", "-1, is negative"),
            ("{slot:2}", "`:2` is not a format"),
            ("{slot:0999999}", "not a format"),
            ("{9223372036854775807+slot}", "too large"),
            ("255.255.255.255+{slot}", "too large"),
            ("ff:ff:ff:ff:ff:ff+{slot}", "too large"),
            ("10.0.0+{slot}", "is not an address"),
        ] {
            let error = BLADE.evaluate(formula).unwrap_err();
            assert!(error.contains(cause), "{formula}: {error}");
        }
    }
}
