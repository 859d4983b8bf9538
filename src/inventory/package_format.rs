//! Package formats, by which the names of packages differ.

/// The kind of a family's packages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PackageFormat {
    Deb,
    Rpm,
}

/// A value for each package format, such as the name of a program's package.
#[derive(Clone, Copy)]
pub struct ByFormat<T> {
    pub deb: T,
    pub rpm: T,
}

impl<T> ByFormat<T> {
    pub fn of(self, format: PackageFormat) -> T {
        match format {
            PackageFormat::Deb => self.deb,
            PackageFormat::Rpm => self.rpm,
        }
    }
}
