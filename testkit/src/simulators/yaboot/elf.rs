//! Kernels of a few hundred bytes, which say on the console what yaboot handed them, and yaboot's
//! way of reading them.

const EXECUTABLE: u16 = 2;
const POWERPC_64: u16 = 21;

/// What the kernel has Open Firmware run. The stack has the initrd's size and address.
const REPORT: &str =
    r#"decimal cr ." handed " u. u. s" bootargs" get-chosen drop type ." ;end" cr"#;

#[derive(Clone, Copy, Debug)]
pub struct Elf {
    pub is_64_bit: bool,
    pub is_big_endian: bool,
    pub kind: u16,
    pub machine: u16,
    pub entry: u64,
    /// What it takes once loaded.
    pub memory: u64,
}

impl Elf {
    pub const VMLINUX: Self = Self {
        is_64_bit: true,
        is_big_endian: true,
        kind: EXECUTABLE,
        machine: POWERPC_64,
        entry: 0xc000_0000_0000_0000,
        memory: 8 << 20,
    };

    /// The header, one program header, and the segment that it describes.
    pub fn file(self) -> Vec<u8> {
        let (header, segment, word) = if self.is_64_bit {
            (64, 56, 8)
        } else {
            (52, 32, 4)
        };
        let (class, order) = (1 + self.is_64_bit as u8, 1 + self.is_big_endian as u8);
        let mut file = [&b"\x7fELF"[..], &[class, order, 1], &[0; 9]].concat();
        let mut put = |width: usize, values: &[u64]| {
            for value in values {
                match self.is_big_endian {
                    true => file.extend(&value.to_be_bytes()[8 - width..]),
                    false => file.extend(&value.to_le_bytes()[..width]),
                }
            }
        };
        let program = program();
        let (offset, size) = (header + segment, program.len() as u64);
        put(2, &[self.kind.into(), self.machine.into()]);
        put(4, &[1]);
        put(word, &[self.entry, header, 0]);
        put(4, &[0]);
        put(2, &[header, segment, 1, 0, 0, 0]);
        // PT_LOAD. The two classes have its flags in different places.
        put(4, if self.is_64_bit { &[1, 7] } else { &[1] });
        put(word, &[offset, self.entry, 0, size, self.memory]);
        put(4, if self.is_64_bit { &[] } else { &[7] });
        put(word, &[4]);
        [file, program].concat()
    }
}

/// yaboot leaves the initrd's address in r3, its size in r4, and the firmware's entry in r5.
fn program() -> Vec<u8> {
    let code: [u32; 12] = [
        0x4800_0005, // bl .+4
        0x7cc8_02a6, // mflr r6
        0x9066_0038, // stw r3, call[3]
        0x9086_003c, // stw r4, call[4]
        0x38e6_0048, // addi r7, service
        0x90e6_002c, // stw r7, call[0]
        0x38e6_0052, // addi r7, REPORT
        0x90e6_0040, // stw r7, call[5]
        0x3866_002c, // addi r3, call
        0x7ca9_03a6, // mtctr r5
        0x4e80_0421, // bctrl
        0x4800_0000, // b .
    ];
    // The service, how many arguments and results it has, and room for them. SLOF wants the text last.
    let call: [u32; 7] = [0, 3, 1, 0, 0, 0, 0];
    let words = code.iter().chain(&call).flat_map(|word| word.to_be_bytes());
    words
        .chain(format!("interpret\0{REPORT}\0").bytes())
        .collect()
}

pub struct Loaded {
    pub is_vmlinux: bool,
    pub mebibytes: u64,
}

/// Reads a kernel as yaboot does. `None` if it is refused.
pub fn load(file: &[u8], starts_relocatable: bool) -> Option<Loaded> {
    let number = |at: u64, width: u64| {
        let bytes = file.get(at as usize..(at + width) as usize)?;
        Some((bytes.iter()).fold(0, |sum, &byte| sum << 8 | u64::from(byte)))
    };
    let (word, vmlinux_entry) = match (file.get(..6)?, number(16, 2)?, number(18, 2)?) {
        (b"\x7fELF\x01\x02", 2, 20) => (4, 0xc000_0000),
        (b"\x7fELF\x02\x02", 2, 21) => (8, Elf::VMLINUX.entry),
        (b"\x7fELF\x02\x02", 3, 21) if starts_relocatable => (8, Elf::VMLINUX.entry),
        _ => return None,
    };
    let mut memory = None;
    for index in 0..number(32 + 3 * word, 2)? {
        let at = number(24 + word, word)? + index * (8 + 6 * word);
        let (offset, size) = (number(at + word, word)?, number(at + 4 * word, word)?);
        if number(at, 4)? == 1 && offset != 0 {
            file.get(offset as usize..(offset + size) as usize)?;
            memory = number(at + 5 * word, word);
        }
    }
    Some(Loaded {
        is_vmlinux: number(24, word)? == vmlinux_entry,
        mebibytes: memory?.div_ceil(1 << 20) + u64::from(word == 4),
    })
}
