//! A CSV as a spreadsheet saves it: any of three separators, perhaps with titles above the header.

use std::collections::HashSet;

use anyhow::{Context, Result, bail};

use super::parsed::{Parsed, ipv4, rack};
use crate::inventory::{HardwareAddress, ManagerKind};

/// How far down the header may be.
const MOST_TITLE_ROWS: usize = 30;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Column {
    Name,
    Address,
    Mac,
    Netmask,
    Gateway,
    Bmc,
    Rack,
    Profile,
    Other(String),
}

/// A row's line and its cells.
type Row = (u64, Vec<String>);

pub fn read(text: &str, parsed: &mut Parsed) -> Result<()> {
    let layout = |columns: fn(&[String]) -> Option<Vec<Column>>| {
        [b',', b';', b'\t'].into_iter().find_map(|separator| {
            let mut top = rows(text, separator).take(MOST_TITLE_ROWS).enumerate();
            top.find_map(|(at, (_, cells))| Some((separator, at, columns(&cells)?)))
        })
    };
    // The columns below a header that lacks one must not be guessed.
    if layout(by_heading).is_none()
        && let Some((_, _, columns)) = layout(partial_header)
    {
        bail!("the header has {}", lacking(&columns));
    }
    let Some((separator, first, mut columns)) = (layout(by_heading))
        .or_else(|| layout(by_content).map(|(separator, _, all)| (separator, 0, all)))
    else {
        bail!(
            "no row names the columns; add one such as `name,mac,address`, \
             and save the sheet as CSV"
        );
    };
    ensure_unambiguous(&columns)?;
    for (position, (line, cells)) in rows(text, separator).enumerate() {
        let (place, has_address) = (format!("line {line}"), has_address(&cells));
        if let Some(header) = by_heading(&cells) {
            // Each part of a sheet may have its own header.
            ensure_unambiguous(&header).context(place)?;
            columns = header;
        } else if position > first && is_like_a_header(&columns, &cells) {
            let header = Vec::from_iter(cells.iter().map(|cell| heading(cell)));
            match has_address {
                true => bail!("{place} seems to be a header, and has an address; remove that"),
                false => bail!("{place} seems to be a header, and has {}", lacking(&header)),
            }
        } else if cells[0].starts_with('#') {
            if has_address {
                parsed.ignore("a row that starts with `#`", Some(&place));
            }
        } else if position < first {
            if by_content(&cells).is_some() {
                parsed.lose(&place, "left out, because it is above the header");
            } else if has_address {
                parsed.ignore("a row above the header", Some(&place));
            }
        } else {
            read_row(&place, &columns, &cells, parsed);
        }
    }
    Ok(())
}

fn ensure_unambiguous(columns: &[Column]) -> Result<()> {
    let mut seen = HashSet::new();
    let is_single = |column: &&Column| !matches!(column, Column::Mac | Column::Other(_));
    if let Some(column) = columns
        .iter()
        .filter(is_single)
        .find(|&one| !seen.insert(one))
    {
        let what = format!("{column:?}").to_lowercase();
        bail!(
            "several columns could be the node's {what}; give them headings that tell them apart"
        );
    }
    Ok(())
}

fn has_address(cells: &[String]) -> bool {
    let address = |cell: &String| ipv4(cell.split('/').next()?);
    cells.iter().any(|cell| address(cell).is_some())
}

/// A row with two headings that we know. A name such as `node01` is no heading.
fn partial_header(cells: &[String]) -> Option<Vec<Column>> {
    let is_heading = |cell: &&String| match heading(cell) {
        Column::Other(_) => false,
        Column::Name | Column::Rack => !cell.contains(|c: char| c.is_ascii_digit()),
        _ => true,
    };
    (cells.iter().filter(is_heading).count() > 1 && !has_address(cells))
        .then(|| cells.iter().map(|cell| heading(cell)).collect())
}

/// Whether a row repeats the header, or has a heading where an address or a MAC belongs.
fn is_like_a_header(columns: &[Column], cells: &[String]) -> bool {
    let holds_value = |it: &Column| matches!(it, Column::Address | Column::Mac | Column::Bmc);
    let pairs = || columns.iter().zip(cells);
    let is_node = pairs().any(|(column, cell)| {
        *column == Column::Address && has_address(std::slice::from_ref(cell))
    });
    let is_misplaced = pairs().any(|(column, cell)| {
        holds_value(column) && holds_value(&heading(cell)) && !cell.contains(char::is_numeric)
    });
    let is_comment = cells[0].len() > 1
        && cells[0].starts_with('#')
        && matches!(heading(&cells[0]), Column::Other(_));
    !is_comment && (partial_header(cells).is_some() || is_misplaced && !is_node)
}

fn lacking(header: &[Column]) -> &'static str {
    match header.contains(&Column::Name) {
        true => "no column that is known for the node's address; call it `address`",
        false => "no column that is known for the node's name; call it `name`",
    }
}

/// The rows, without the empty ones.
fn rows(text: &str, separator: u8) -> impl Iterator<Item = Row> {
    let mut reader = csv::ReaderBuilder::new();
    reader
        .has_headers(false)
        .flexible(true)
        .delimiter(separator);
    // With text in and rows of any length, there are no errors.
    let records = reader.from_reader(text.as_bytes()).into_records().flatten();
    let rows = records.map(|record| {
        let line = record.position().map_or(0, csv::Position::line);
        (line, Vec::from_iter(record.iter().map(cell)))
    });
    rows.filter(|(_, cells)| cells.iter().any(|cell| !cell.is_empty()))
}

/// A cell's text. `="0200"` and `'0200` are how a cell is kept from becoming a number.
fn cell(written: &str) -> String {
    let bare = written.trim().trim_start_matches(['=', '\'']);
    bare.trim_matches('"').trim().to_owned()
}

fn heading(cell: &str) -> Column {
    let lower = cell.to_lowercase();
    match &*lower.replace(|c: char| !c.is_alphabetic(), "") {
        _ if lower.contains("v6") => Column::Other(cell.to_owned()),
        "name" | "node" | "nodename" | "host" | "hostname" | "fqdn" => Column::Name,
        "address" | "ip" | "ipv" | "ipaddr" | "ipaddress" | "ipvaddress" => Column::Address,
        "mac" | "macs" | "macaddr" | "macaddress" | "hwaddr" | "hardwareaddress" => Column::Mac,
        "netmask" | "mask" | "subnetmask" | "prefix" => Column::Netmask,
        "gateway" | "router" => Column::Gateway,
        "bmc" | "bmcip" | "bmcaddress" | "ipmi" | "ipmiip" | "ipmiaddress" => Column::Bmc,
        "rack" => Column::Rack,
        "profile" => Column::Profile,
        _ => Column::Other(cell.to_owned()),
    }
}

fn by_heading(cells: &[String]) -> Option<Vec<Column>> {
    let columns = Vec::from_iter(cells.iter().map(|cell| heading(cell)));
    let is_complete = columns.contains(&Column::Name) && columns.contains(&Column::Address);
    (is_complete && !has_address(cells)).then_some(columns)
}

/// Infers the columns from their contents. With no header, a row of one name, one address and MACs
/// can be read in only one way.
fn by_content(cells: &[String]) -> Option<Vec<Column>> {
    let columns = Vec::from_iter(cells.iter().map(|cell| match cell {
        _ if cell.is_empty() => Column::Other(String::new()),
        _ if ipv4(cell).is_some() => Column::Address,
        _ if cell.parse::<HardwareAddress>().is_ok() => Column::Mac,
        _ => Column::Name,
    }));
    let needed = [Column::Name, Column::Address, Column::Mac];
    let is_comment = cells[0].starts_with('#');
    (!is_comment && needed.iter().all(|one| columns.contains(one))).then_some(columns)
}

fn read_row(place: &str, columns: &[Column], cells: &[String], parsed: &mut Parsed) {
    let filled = || (columns.iter().zip(cells)).filter(|(_, cell)| !cell.is_empty());
    let get = |wanted| filled().find_map(|(column, cell)| (*column == wanted).then_some(&**cell));
    if (cells.iter().enumerate()).any(|(at, cell)| has_rows(columns, at, cell))
        || cells.iter().any(|cell| cell.contains('\n')) && cells.len() < columns.len()
    {
        return parsed.lose(
            place,
            "a quote is never closed, and swallows the rows below",
        );
    }
    let Some(name) = get(Column::Name) else {
        return parsed.lose(place, "left out, because it has no name");
    };
    let continues = (parsed.machines.last()).is_some_and(|above| above.name == name);
    if continues && get(Column::Address).is_none() {
        let why = format!(
            "left out, because it is a further row of {name}; give a node one row, with all its MACs"
        );
        return parsed.lose(place, why);
    }
    let Some(mut machine) = parsed.machine(name, get(Column::Address)) else {
        return;
    };
    parsed.subnet(name, machine.address, get(Column::Netmask));
    if let Some(gateway) = get(Column::Gateway) {
        parsed.add_gateway(name, gateway);
    }
    machine.profile = get(Column::Profile).map(str::to_lowercase);
    for (column, cell) in filled() {
        match column {
            Column::Mac
                if cell.parse::<HardwareAddress>().is_err() && cell.contains([':', '-']) =>
            {
                let macs = cell.split([' ', ',', ';', '|', '\n']);
                for mac in macs.filter(|mac| !mac.is_empty()) {
                    parsed.add_mac(&mut machine, mac);
                }
            }
            Column::Mac => parsed.add_mac(&mut machine, cell),
            Column::Bmc => parsed.add_manager(&mut machine, ManagerKind::Ipmi, cell),
            Column::Rack => {
                machine.rack = rack(cell);
                if machine.rack.is_none() {
                    parsed.ignore("a rack that has no number", Some(name));
                }
            }
            Column::Other(heading) if !heading.is_empty() => {
                parsed.ignore(&format!("the column `{heading}`"), Some(name));
            }
            _ => {}
        }
    }
    let headless = |at: usize| {
        columns
            .get(at)
            .is_none_or(|one| *one == Column::Other("".into()))
    };
    if (cells.iter().enumerate()).any(|(at, cell)| !cell.is_empty() && headless(at)) {
        parsed.ignore("a column that has no heading", Some(name));
    }
    parsed.machines.push(machine);
}

/// Whether the lines of the cell in column `at` look like nodes, as they do after a quote that is
/// not closed. Its first line goes on from that column.
fn has_rows(columns: &[Column], at: usize, cell: &str) -> bool {
    let is_row = |(number, line): (usize, &str)| {
        let columns = columns.iter().skip(if number == 0 { at } else { 0 });
        let cells = line.split([',', ';', '\t']).map(self::cell);
        let addresses = columns
            .zip(cells)
            .filter(|it| has_address(std::slice::from_ref(&it.1)));
        let holders = Vec::from_iter(addresses.map(|it| it.0));
        holders.contains(&&Column::Address) && !holders.contains(&&Column::Name)
    };
    cell.contains('\n') && cell.lines().enumerate().any(is_row)
}
