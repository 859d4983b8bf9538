//! Running another processor's programs, through qemu-user.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, anyhow, ensure};

use super::head;
use crate::inventory::{Arch, PackageFormat};

const REGISTRY: &str = "/proc/sys/fs/binfmt_misc";
/// The length of an ELF header up to the end of its `e_machine`.
pub const ELF_START: usize = 20;

/// Waits for its user and group ids, registers `$2` at `$1`, and stays until its input ends.
const HOLD: &str = r#"echo; read -r _ || exit
exec unshare --mount sh -c 'mount -t binfmt_misc none "$1" && printf %s "$2" >"$1/register" && echo && read -r _' sh "$@""#;

/// A user namespace in which the kernel starts qemu-user for one processor's programs. Every id in
/// it is the head's own, and nothing outside it sees the registration.
pub struct Emulation(Child);

impl Emulation {
    /// `None` if the head runs those programs as it is, in any tree.
    pub fn start(arch: Arch) -> Result<Option<Self>> {
        if Arch::of_head() == Some(arch) || is_registered(arch) {
            return Ok(None);
        }
        let emulator = PathBuf::from(format!("/usr/bin/qemu-{arch}-static"));
        let private = match emulator.is_file() {
            true => Self::register(arch, &emulator),
            false => Err(anyhow!("there is no {}", emulator.display())),
        };
        let install = match head::format() {
            Some(PackageFormat::Deb) => "run `apt-get install qemu-user-static`".to_owned(),
            Some(PackageFormat::Rpm) => format!(
                "install Fedora's package qemu-user-static-{}, since RHEL and its rebuilds have none",
                if arch.is_power() {
                    "ppc"
                } else if arch == Arch::X86_64 {
                    "x86"
                } else {
                    arch.name()
                }
            ),
            None => "install a statically linked qemu-user".to_owned(),
        };
        private.map(Some).map_err(|why| {
            anyhow!(
                "this machine cannot run {arch} programs: {why:#}. \
                 To mend that, {install}, and then run `systemctl restart systemd-binfmt`"
            )
        })
    }

    fn register(arch: Arch, emulator: &Path) -> Result<Self> {
        head::require(&["nsenter"])?;
        let mut holder = Command::new("unshare");
        holder.args(["--user", "sh", "-c", HOLD, "sh", REGISTRY]);
        holder.arg(rule(arch, emulator)).env("PATH", head::PATH);
        holder.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut emulation = Self(holder.stderr(Stdio::null()).spawn()?);
        let mut output = BufReader::new(emulation.0.stdout.take().context("it has no output")?);
        let mut answers = || (output.read_line(&mut String::new())).is_ok_and(|count| count > 0);
        ensure!(answers(), "user namespaces are turned off");
        for map in ["uid_map", "gid_map"] {
            // Root may itself be in a container, which has only some ids.
            let ours = fs::read_to_string(format!("/proc/self/{map}"))?;
            let same = ours.lines().filter_map(|line| {
                let mut numbers = line.split_whitespace();
                let (first, count) = (numbers.next()?, numbers.nth(1)?);
                Some(format!("{first} {first} {count}\n"))
            });
            let path = format!("/proc/{}/{map}", emulation.0.id());
            fs::write(&path, String::from_iter(same))
                .with_context(|| format!("cannot write {path}"))?;
        }
        writeln!(emulation.0.stdin.as_ref().context("it has no input")?)?;
        ensure!(
            answers(),
            "qemu-user is not registered, and a build can register it for itself only from Linux 6.7"
        );
        Ok(emulation)
    }

    /// The file by which a process enters it.
    pub fn namespace(&self) -> String {
        format!("/proc/{}/ns/user", self.0.id())
    }
}

impl Drop for Emulation {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Whether the head has registered an emulator with the flag F, without which the kernel would look
/// for it in the tree.
fn is_registered(arch: Arch) -> bool {
    let read = |name: &str| fs::read_to_string(format!("{REGISTRY}/{name}")).unwrap_or_default();
    let entry = read(&format!("qemu-{arch}"));
    let flags = entry.lines().find_map(|line| line.strip_prefix("flags:"));
    read("status").starts_with("enabled")
        && entry.starts_with("enabled")
        && flags.is_some_and(|flags| flags.contains('F'))
}

/// How a processor's programs start, with zeros for the bytes that [`MASK`] leaves out.
fn elf_start(arch: Arch) -> [u8; ELF_START] {
    let (order, machine) = match arch {
        Arch::X86_64 => (1, 62u16.to_le_bytes()),
        Arch::Aarch64 => (1, 183u16.to_le_bytes()),
        Arch::Ppc64le => (1, 21u16.to_le_bytes()),
        Arch::Ppc64 => (2, 21u16.to_be_bytes()),
    };
    let mut start = [0; ELF_START];
    start[..6].copy_from_slice(&[0x7f, b'E', b'L', b'F', 2, order]);
    start[18..].copy_from_slice(&machine);
    start
}

/// The bytes that say ELF, 64 bits, the byte order and the machine.
const MASK: &[u8; ELF_START] = b"\xff\xff\xff\xff\xff\xff\0\0\0\0\0\0\0\0\0\0\0\0\xff\xff";

/// The processor of the program that starts with these bytes.
pub fn arch_of_program(start: [u8; ELF_START]) -> Option<Arch> {
    let masked = std::array::from_fn(|at| start[at] & MASK[at]);
    (Arch::ALL.into_iter()).find(|&arch| elf_start(arch) == masked)
}

fn rule(arch: Arch, emulator: &Path) -> String {
    let [magic, mask] = [&elf_start(arch), MASK]
        .map(|bytes| String::from_iter(bytes.iter().map(|byte| format!("\\x{byte:02x}"))));
    format!(":qemu-{arch}:M::{magic}:{mask}:{}:PF", emulator.display())
}
