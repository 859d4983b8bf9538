//! Which kernels yaboot starts, and to which it gives an initrd.

use std::io::{Read, Seek, SeekFrom};

use elf::ElfStream;
use elf::abi::{ELFMAGIC, EM_PPC, EM_PPC64, ET_DYN, ET_EXEC, PT_LOAD};
use elf::endian::AnyEndian;
use elf::file::Class;
use elf::segment::ProgramHeader;

use super::{Limits, Obstacle};

const USE_VMLINUX: &str = "use the uncompressed vmlinux of a big-endian PowerPC kernel, which Fedora calls ppc/ppc64/vmlinuz";

impl Limits {
    /// Checks that yaboot would start this kernel. `initrd` is the size of the one that goes with
    /// it.
    pub fn check_kernel(
        &self,
        mut file: impl Read + Seek,
        initrd: Option<u64>,
    ) -> Result<(), Obstacle> {
        let unfit = |problem: &str| Obstacle::new(format!("the kernel {problem}"), USE_VMLINUX);
        let damaged = || Obstacle::new("the kernel is damaged or cut short", "copy it again");
        let mut magic = [0; 4];
        if file.read_exact(&mut magic).is_err() || magic != ELFMAGIC {
            return Err(unfit("is not an ELF file, and yaboot starts no other"));
        }
        let size = file.seek(SeekFrom::End(0)).map_err(|_| damaged())?;
        let kernel = ElfStream::<AnyEndian, _>::open_stream(file).map_err(|_| damaged())?;
        let header = kernel.ehdr;

        // By this entry alone yaboot knows a vmlinux.
        let vmlinux_entry = match (header.endianness, header.class, header.e_machine) {
            (AnyEndian::Big, Class::ELF32, EM_PPC) => 0xc000_0000,
            (AnyEndian::Big, Class::ELF64, EM_PPC64) => 0xc000_0000_0000_0000,
            _ => {
                return Err(unfit(
                    "is not for big-endian PowerPC, and yaboot starts no other",
                ));
            }
        };
        match (header.e_type, header.class) {
            (ET_EXEC, _) => {}
            (ET_DYN, Class::ELF64) if self.relocatable => {}
            (ET_DYN, Class::ELF64) => {
                return Err(Obstacle::new(
                    format!(
                        "the kernel is relocatable, and {} starts none that is",
                        self.name
                    ),
                    "use Fedora 12's yaboot, or 1.3.15 or later",
                ));
            }
            _ => return Err(unfit("is not of an ELF type that yaboot starts")),
        }

        // yaboot skips a segment that holds the file's header.
        let is_loaded = |one: &&ProgramHeader| one.p_type == PT_LOAD && one.p_offset != 0;
        let loaded = Vec::from_iter(kernel.segments().iter().filter(is_loaded));
        if loaded.iter().all(|one| one.p_memsz == 0) {
            return Err(unfit("has no segment that yaboot would load"));
        }
        if (loaded.iter()).any(|one| one.p_offset.saturating_add(one.p_filesz) > size) {
            return Err(damaged());
        }

        let Some(initrd) = initrd else {
            return Ok(());
        };
        if header.e_entry != vmlinux_entry {
            return Err(unfit(&format!(
                "has its entry at {:#x}, so yaboot would take it for a zImage and start it without its initrd",
                header.e_entry
            )));
        }
        let claimed = memory_claimed(&loaded, header.class);
        if claimed <= self.gap && initrd >= self.gap - claimed {
            return Err(Obstacle::new(
                format!(
                    "the kernel is so small that {} puts it where the initrd has no room",
                    self.name
                ),
                "use Fedora 12's yaboot, or 1.3.17",
            ));
        }
        Ok(())
    }
}

/// The memory that yaboot claims for a kernel: whole mebibytes, with one to spare for a 32-bit one.
fn memory_claimed(loaded: &[&ProgramHeader], class: Class) -> u64 {
    let start = loaded.first().map_or(0, |one| one.p_offset);
    let end = loaded
        .last()
        .map_or(0, |one| one.p_offset.saturating_add(one.p_memsz));
    let mebibytes = end.saturating_sub(start).div_ceil(1 << 20) + u64::from(class == Class::ELF32);
    mebibytes.max(1).saturating_mul(1 << 20)
}
