//! `check` must refuse just what yaboot fails on. The daemon would not serve that, so dnsmasq does.

use std::fs;
use std::process::{Command, Stdio};

use testkit::head::Head;
use testkit::simulators::yaboot::{Elf, Outcome};
use testkit::{Background, eventually};

use super::blades::{ADDRESS, INITRD, KERNEL, YABOOT, four, initrd, mac, started, stopped};
use super::counterpart::Yaboot;
use super::has;

const CONFIG: &str = "timeout=1\nimage=/vmlinuz\nlabel=linux\ninitrd=/initrd\n";
const FIRST_NAME: &str = "tftp/etc/01-00-0d-60-01-01-02";

struct Bench {
    yaboot: Yaboot,
    _dnsmasq: Background,
    head: Head,
}

impl Bench {
    fn new(yaboot: Yaboot) -> Self {
        let head = stopped(&yaboot);
        head.write("site.yaml", four() + "templates: templates/\n");
        head.write("tftp/etc/README", "");
        for (file, name) in [(YABOOT, "yaboot"), (KERNEL, "vmlinuz"), (INITRD, "initrd")] {
            fs::hard_link(head.path(file), head.path("tftp").join(name)).unwrap();
        }
        let line = format!(
            "--no-daemon --conf-file=/dev/null --port=0 --leasefile-ro --interface=boot0
            --dhcp-range=10.4.0.0,static --dhcp-host=00:0d:60:01:01:02,{ADDRESS} --dhcp-broadcast
            --dhcp-boot=/yaboot --enable-tftp --tftp-root={}",
            head.path("tftp").display()
        );
        let mut dnsmasq = Command::new("dnsmasq");
        dnsmasq.args(line.split_whitespace()).stdout(Stdio::null());
        dnsmasq.stderr(fs::File::create(head.path("log")).unwrap());
        let _dnsmasq = head.network.run(|| Background::start(&mut dnsmasq));
        eventually("dnsmasq serves", || {
            head.log().contains("TFTP root").then_some(())
        });
        Self {
            yaboot,
            _dnsmasq,
            head,
        }
    }

    fn power_on(&self) -> Outcome {
        self.yaboot.power_on(&self.head.nodes, mac(1, 1, 1, 0))
    }

    /// What `check` has against them, which is nothing exactly if the kernel starts with its initrd.
    fn refusal(&self, config: &str, kernel: &[u8]) -> Option<String> {
        self.head.write("templates/yaboot.tera", config);
        self.head.write(FIRST_NAME, config);
        self.head.write(KERNEL, kernel);
        let whole = fs::read(self.head.path(INITRD)).unwrap();
        let boots = matches!(self.power_on(), Outcome::Started(kernel) if kernel.initrd == whole);
        let messages = self.head.messages("check", if boots { 0 } else { 1 });
        (!boots).then_some(messages)
    }
}

#[test]
fn check_refuses_the_kernels_that_yaboot_does_not_start_with_their_initrd() {
    let vmlinux = Elf::VMLINUX;
    let ppc32 = Elf {
        is_64_bit: false,
        machine: 20,
        entry: 0xc000_0000,
        ..vmlinux
    };
    let ppc64le = Elf {
        is_big_endian: false,
        ..vmlinux
    };
    let whole = vmlinux.file();
    // The last byte of its segment's offset.
    let mut starts_at_header = vmlinux.file();
    starts_at_header[79] = 0;
    let unfit = [
        (
            b"\x1f\x8b and more of a compressed kernel".into(),
            "not an ELF file",
        ),
        (ppc64le.file(), "not for big-endian PowerPC"),
        (
            Elf {
                machine: 62,
                ..ppc64le
            }
            .file(),
            "not for big-endian PowerPC",
        ),
        (
            Elf {
                machine: 22,
                ..vmlinux
            }
            .file(),
            "not for big-endian PowerPC",
        ),
        (Elf { kind: 3, ..ppc32 }.file(), "not of an ELF type"),
        (
            Elf {
                entry: 0x400_0000,
                ..vmlinux
            }
            .file(),
            "without its initrd",
        ),
        (
            Elf {
                entry: 0x400_0000,
                ..ppc32
            }
            .file(),
            "without its initrd",
        ),
        (whole[..whole.len() - 1].into(), "cut short"),
        (starts_at_header, "no segment"),
    ];
    for bench in Yaboot::each().into_iter().map(Bench::new) {
        for fit in [vmlinux, ppc32] {
            assert_eq!(bench.refusal(CONFIG, &fit.file()), None);
        }
        for (kernel, cause) in &unfit {
            has(&bench.refusal(CONFIG, kernel).expect(cause), cause);
        }
        // Fedora 12's is of this type.
        if let Some(refusal) = bench.refusal(CONFIG, &Elf { kind: 3, ..vmlinux }.file()) {
            has(&refusal, "relocatable, and yaboot 1.3.14 starts none");
        }
    }
}

#[test]
fn check_refuses_an_initrd_that_has_no_room_after_a_small_kernel() {
    for bench in Yaboot::each().into_iter().map(Bench::new) {
        let refusal = |memory, size| {
            bench.head.write(INITRD, initrd(size));
            bench.refusal(
                CONFIG,
                &Elf {
                    memory,
                    ..Elf::VMLINUX
                }
                .file(),
            )
        };
        assert_eq!(refusal(3 << 20, (1 << 20) - 1), None);
        assert_eq!(refusal((4 << 20) + 1, 1 << 20), None);
        if let Some(refusal) = refusal(3 << 20, (1 << 20) + 1) {
            has(&refusal, "the initrd has no room");
        }
    }
}

#[test]
fn check_refuses_the_configs_that_yaboot_drops() {
    let long = |length| format!("append=\"{}\"", "x".repeat(length));
    for bench in Yaboot::each().into_iter().map(Bench::new) {
        let refusal =
            |line: &str| bench.refusal(&format!("{CONFIG}{line}\n"), &Elf::VMLINUX.file());
        let continued = format!("append=\"a \\\n{}b\" # it's \"", " ".repeat(600));
        for fit in [long(199), continued] {
            assert_eq!(refusal(&fit), None);
        }
        for refusal in [200, 510]
            .into_iter()
            .filter_map(|length| refusal(&long(length)))
        {
            has(&refusal, "yaboot 1.3.14 drops a config with one over 199");
        }
        for (line, cause) in [
            (&*long(511), "a value of 511 characters"),
            ("append=console=hvc0", "has an `=` without a key"),
            ("append=\"a\nb\"", "its line does not close"),
            ("append=\"a\\b\"", "unknown escape"),
        ] {
            has(&refusal(line).expect(cause), cause);
        }
    }
}

#[test]
fn yaboot_searches_on_past_a_void_config_and_undoes_our_escapes() {
    for bench in Yaboot::each().into_iter().map(Bench::new) {
        bench.head.write(FIRST_NAME, "=");
        for name in ["yaboot.conf", "0", "0a040115"] {
            let config = format!(r#"{CONFIG}append="{name} a=\"b #\\\"""#);
            bench.head.write(&format!("tftp/etc/{name}"), config);
            let command_line = started(bench.power_on()).command_line;
            assert_eq!(command_line, format!(r#"{name} a="b #\" "#));
        }
    }
}
