//! A CSV as a spreadsheet saves it: any of three separators, perhaps with titles above the header.

use anyhow::{Result, bail};

use super::found::{Found, ipv4, rack};
use crate::inventory::HardwareAddress;

/// How far down the header may be.
const MOST_TITLE_ROWS: usize = 30;

#[derive(Clone, Debug, PartialEq)]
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

pub fn read(text: &str, found: &mut Found) -> Result<()> {
    let layout = |columns: fn(&[String]) -> Option<Vec<Column>>| {
        [b',', b';', b'\t'].into_iter().find_map(|separator| {
            let mut top = rows(text, separator).take(MOST_TITLE_ROWS).enumerate();
            top.find_map(|(at, (_, cells))| Some((separator, at, columns(&cells)?)))
        })
    };
    let below_header = layout(by_heading).map(|(separator, at, all)| (separator, at + 1, all));
    let headless = || layout(by_content).map(|(separator, _, all)| (separator, 0, all));
    let Some((separator, first, columns)) = below_header.or_else(headless) else {
        bail!(
            "no row names the columns; add one such as `name,mac,address`, \
             and save the sheet as CSV"
        );
    };
    for column in [Column::Name, Column::Address] {
        if columns.iter().filter(|one| **one == column).count() > 1 {
            let what = format!("{column:?}").to_lowercase();
            bail!("several columns could be the node's {what}; rename those that are not");
        }
    }
    for (line, cells) in rows(text, separator).skip(first) {
        if !cells[0].starts_with('#') && by_heading(&cells).is_none() {
            read_row(line, &columns, &cells, found);
        } else if cells.iter().any(|cell| ipv4(cell).is_some()) {
            found.ignore("a row that starts with `#`", Some(&format!("line {line}")));
        }
    }
    Ok(())
}

/// Without the empty ones.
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

/// `="0200"` and `'0200` are how a cell is kept from becoming a number.
fn cell(written: &str) -> String {
    let bare = written.trim().trim_start_matches(['=', '\'']);
    bare.trim_matches('"').trim().to_owned()
}

fn by_heading(cells: &[String]) -> Option<Vec<Column>> {
    let columns = Vec::from_iter(cells.iter().map(|heading| {
        let letters = heading.replace(|c: char| !c.is_alphabetic(), "");
        match &*letters.to_lowercase() {
            "name" | "node" | "nodename" | "host" | "hostname" | "fqdn" => Column::Name,
            "address" | "ip" | "ipv" | "ipaddr" | "ipaddress" | "ipvaddress" => Column::Address,
            "mac" | "macs" | "macaddr" | "macaddress" | "hwaddr" | "hardwareaddress" => Column::Mac,
            "netmask" | "mask" | "subnetmask" | "prefix" => Column::Netmask,
            "gateway" | "router" => Column::Gateway,
            "bmc" | "bmcip" | "bmcaddress" | "ipmi" | "ipmiip" | "ipmiaddress" => Column::Bmc,
            "rack" => Column::Rack,
            "profile" => Column::Profile,
            _ => Column::Other(heading.clone()),
        }
    }));
    (columns.contains(&Column::Name) && columns.contains(&Column::Address)).then_some(columns)
}

/// With no header, a row of one name, one address and MACs can be read in only one way.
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

fn read_row(line: u64, columns: &[Column], cells: &[String], found: &mut Found) {
    let filled = || (columns.iter().zip(cells)).filter(|(_, cell)| !cell.is_empty());
    let get = |wanted| filled().find_map(|(column, cell)| (*column == wanted).then_some(&**cell));
    let place = format!("line {line}");
    if cells.last().is_some_and(|cell| has_rows(cell))
        || cells.iter().any(|cell| cell.contains('\n')) && cells.len() < columns.len()
    {
        return found.lose(
            &place,
            "a quote is never closed, and swallows the rows below",
        );
    }
    let Some(name) = get(Column::Name) else {
        return found.lose(&place, "left out, because it has no name");
    };
    let Some(mut machine) = found.machine(name, get(Column::Address)) else {
        return;
    };
    found.subnet(machine.address, get(Column::Netmask));
    found.gateways.extend(get(Column::Gateway).and_then(ipv4));
    machine.profile = get(Column::Profile).map(String::from);
    for (column, cell) in filled() {
        match column {
            Column::Mac
                if cell.parse::<HardwareAddress>().is_err() && cell.contains([':', '-']) =>
            {
                let macs = cell.split([' ', ',', ';', '|', '\n']);
                for mac in macs.filter(|mac| !mac.is_empty()) {
                    found.add_mac(&mut machine, mac);
                }
            }
            Column::Mac => found.add_mac(&mut machine, cell),
            Column::Bmc => found.add_manager(&mut machine, "ipmi", cell),
            Column::Rack => {
                machine.rack = rack(cell);
                if machine.rack.is_none() {
                    found.ignore("a rack that has no number", Some(name));
                }
            }
            Column::Other(heading) if !heading.is_empty() => {
                found.ignore(&format!("the column `{heading}`"), Some(name));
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
        found.ignore("a column that has no heading", Some(name));
    }
    found.machines.push(machine);
}

/// Whether a cell's later lines look like nodes, as they do after a quote that is not closed.
fn has_rows(cell: &str) -> bool {
    cell.lines().skip(1).any(|line| {
        let cells = Vec::from_iter(line.split([',', ';', '\t']));
        cells.len() > 1 && cells.iter().any(|cell| ipv4(cell).is_some())
    })
}
