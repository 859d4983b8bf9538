//! Remarks that several checks make.

use crate::api::Remark;

pub fn out_of_time(what: &str) -> Remark {
    Remark::problem(
        format!("{what} gave no answer in time"),
        "see that nothing drops the packets on the way, or allow more time with --timeout",
    )
}

/// The remarks, or `well` if there are none.
pub fn or_ok(mut remarks: Vec<Remark>, well: impl AsRef<str>) -> Vec<Remark> {
    if remarks.is_empty() {
        remarks.push(Remark::ok(well));
    }
    remarks
}
