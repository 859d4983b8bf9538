//! The vocabulary of the table of keys.

/// What a key's value may be.
#[derive(Clone, Copy)]
pub enum Shape {
    Text(Scalar),
    /// A whole number from the first to the second, inclusive.
    Number(u64, u64),
    Flag,
    Choice(&'static [&'static str]),
    /// A name declared in this top-level section.
    Reference(&'static str),
    Secret,
    /// A file or folder that is read.
    Path,
    /// A file that is written, so need not exist.
    Output,
    /// A folder whose contents anyone on the network can fetch.
    Served,
    /// A file or folder that goes into an image, which anyone on the network can fetch.
    Published,
    /// A file or folder whose contents are read, and kept, with the inventory.
    Copied,
    /// A list. One scalar stands for a list of one.
    List(&'static Shape),
    /// A mapping whose keys the site chooses.
    Named(Scalar, &'static Shape),
    Record(RecordShape),
    /// A scalar of the first shape, or a mapping of the second.
    Either(&'static Shape, &'static Shape),
    /// A record. One scalar stands for this key of it, and so merges as a mapping does.
    Abridged(&'static Key, &'static Shape),
}

/// A kind of text value, and how it is read.
#[derive(Clone, Copy)]
pub struct Scalar {
    /// Completes "this is not …".
    pub what: &'static str,
    pub fix: &'static str,
    /// The one spelling that the rest of the loader sees, if the text is valid.
    pub read: fn(&str) -> Option<String>,
}

/// A mapping with fixed keys.
#[derive(Clone, Copy)]
pub struct RecordShape {
    /// Completes "… has no such key".
    pub what: &'static str,
    pub groups: &'static [&'static [Key]],
    /// Whether it is merged with others, so that `key+` means something.
    pub layer: bool,
}

impl RecordShape {
    pub fn keys(&self) -> impl Iterator<Item = &'static Key> + Clone + use<> {
        self.groups.iter().copied().flatten()
    }

    pub fn key(&self, name: &str) -> Option<&'static Key> {
        self.keys().find(|key| key.name == name)
    }

    /// Whether `key+` is allowed. Some lists give the inventory its structure and are not inherited.
    pub fn appends_to(&self, key: &Key) -> bool {
        let structural = key.required || ["extends", "chassis", "blades"].contains(&key.name);
        self.layer && !structural && matches!(key.shape, Shape::List(_))
    }
}

/// One key of a mapping. `about` is its description in the schema.
pub struct Key {
    pub name: &'static str,
    pub shape: Shape,
    pub about: &'static str,
    pub required: bool,
}

pub const fn optional(name: &'static str, shape: Shape, about: &'static str) -> Key {
    Key {
        name,
        shape,
        about,
        required: false,
    }
}

pub const fn required(name: &'static str, shape: Shape, about: &'static str) -> Key {
    Key {
        name,
        shape,
        about,
        required: true,
    }
}

pub const fn record(what: &'static str, groups: &'static [&'static [Key]]) -> Shape {
    Shape::Record(RecordShape {
        what,
        groups,
        layer: false,
    })
}

pub const fn layer(what: &'static str, groups: &'static [&'static [Key]]) -> Shape {
    Shape::Record(RecordShape {
        what,
        groups,
        layer: true,
    })
}
