//! A kexec into the system on the disk starts what GRUB would, or nothing.

use std::fs;

use super::{assert_refused, outcome, shell_with};

/// The lines of `grub-mkconfig` that bear on the default entry.
const DEBIAN: &str = r#"if [ "${next_entry}" ] ; then
   set default="${next_entry}"
   set next_entry=
else
   set default="0"
fi
function savedefault {
  if [ -z "${boot_once}" ]; then
    set saved_entry="${chosen}"
    set vt_handoff=vt.handoff=7
  fi
}
menuentry 'Debian GNU/Linux' --class debian $menuentry_id_option 'simple' {
	echo	'Loading Linux 6.1.0-10 ...'
	linux	/boot/vmlinuz-10 root=UUID=1 ro  memmap=1G\$4G odd=a\;b
	initrd	/boot/initrd-10
}
submenu 'Advanced options' {
	menuentry 'Older' {
		linux	/boot/vmlinuz-9 root=UUID=1 ro
		initrd	/boot/initrd-9
	}
}
"#;
const RED_HAT: &str = r#"if [ "${next_entry}" ] ; then
   set default="${next_entry}"
else
   set default="${saved_entry}"
fi
set tuned_params="skew_tick=1"
if [ -n "${boot_counter}" ]; then
    set default=1
fi
insmod blscfg
blscfg
"#;

/// What `kexec` is given, with the contents of its files, for these files below `/boot`.
fn loaded(files: &[(&str, &str)]) -> Result<String, String> {
    let root = tempfile::tempdir().unwrap();
    let entry = |version| {
        format!(
            "title Linux\nlinux /vmlinuz-{version}\ninitrd /initrd-{version} $tuned_initrd\n\
             options root=UUID=1 ro $tuned_params\n"
        )
    };
    let usual = [
        ("vmlinuz-9", "k9"),
        ("initrd-9", "i9"),
        ("vmlinuz-10", "k10"),
        ("initrd-10", "i10"),
        ("microcode", "m"),
        ("loader/entries/id-9.conf", &entry(9)),
        ("loader/entries/id-10.conf", &entry(10)),
    ];
    for (name, text) in usual.iter().chain(files) {
        let path = root.path().join("boot").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let script = r#"kexec() { echo "$(cat "$3") $(tr '\0' . <"${4#*=}") ${5#*=}" >"$WORK/loaded"; }
        load_own_kernel || { echo "$kexec_error" >&2; exit 1; }
        cat "$WORK/loaded""#;
    let mut shell = shell_with(&["kexec.sh"], script);
    outcome(shell.env("ROOT", root.path()).env("WORK", root.path()))
}

#[test]
fn debians_first_entry_is_loaded_with_its_arguments_as_the_kernel_gets_them() {
    let arguments = "BOOT_IMAGE=/boot/vmlinuz-10 root=UUID=1 ro memmap=1G$4G odd=a;b";
    let menu = |text| loaded(&[("grub/grub.cfg", text)]).unwrap();
    assert_eq!(menu(DEBIAN), format!("k10 i10 {arguments}"));
    let two = DEBIAN.replace("/boot/initrd-10", "/boot/microcode /boot/initrd-10");
    assert_eq!(menu(&two), format!("k10 m...i10 {arguments}"));
}

#[test]
fn red_hats_saved_entry_is_loaded_or_else_its_newest() {
    let saved = |text| loaded(&[("grub2/grub.cfg", RED_HAT), ("grub2/grubenv", text)]);
    let entry = |n| format!("k{n} i{n} BOOT_IMAGE=/vmlinuz-{n} root=UUID=1 ro skew_tick=1");
    assert_eq!(saved("# GRUB Environment Block\n###").unwrap(), entry(10));
    assert_eq!(saved("saved_entry=id-9\n###").unwrap(), entry(9));
    assert_refused(saved("saved_entry=gone\n"), &["no default entry"]);
    assert_refused(saved("next_entry=id-9\n"), &["the next boot alone"]);
}

#[test]
fn a_menu_that_only_grub_can_follow_is_refused() {
    for (old, new, why) in [
        ("default=\"0\"", "default=\"1>0\"", "first entry"),
        (" ro ", " ro $vt_handoff ", "computes $vt_handoff"),
        (" ro ", " ro \"a=b c\" ", "quotes"),
        ("/boot/vmlinuz-10", "/@/boot/vmlinuz-10", "not there"),
        (
            "linux\t/boot/vmlinuz-10",
            "multiboot /xen",
            "no default entry",
        ),
    ] {
        let menu = DEBIAN.replace(old, new);
        assert_refused(loaded(&[("grub/grub.cfg", &menu)]), &[why]);
    }
    assert_refused(loaded(&[]), &["no GRUB menu"]);
}
