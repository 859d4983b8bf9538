//! Packages, repos and keys, made with the distributions' own tools.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use sha2::{Digest, Sha256};
use testkit::succeed;

pub fn shell(folder: &Path, script: &str) -> String {
    fs::create_dir_all(folder).unwrap();
    succeed(Command::new("sh").args(["-ec", script]).current_dir(folder))
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

pub struct Signer(tempfile::TempDir);

impl Signer {
    pub fn new() -> Self {
        Self::made_by("--quick-generate-key test@cluster.test rsa2048 sign never")
    }

    pub fn made_by(arguments: &str) -> Self {
        let signer = Self(tempfile::tempdir().unwrap());
        signer.gpg(signer.home(), arguments);
        signer
    }

    pub fn home(&self) -> &Path {
        self.0.path()
    }

    pub fn gpg(&self, folder: &Path, arguments: &str) -> String {
        let home = self.home().display();
        shell(
            folder,
            &format!(
                "gpg --homedir {home} --batch --yes --quiet --pinentry-mode loopback --passphrase '' {arguments}"
            ),
        )
    }

    pub fn public_key(&self) -> String {
        self.gpg(self.home(), "--armor --export")
    }
}

impl Drop for Signer {
    /// Stops the agent that gpg started for this folder.
    fn drop(&mut self) {
        let _ = Command::new("gpgconf")
            .arg("--homedir")
            .arg(self.home())
            .args(["--kill", "all"])
            .status();
    }
}

/// A package that installs `/opt/NAME`, which holds its version.
pub fn deb(folder: &Path, name: &str, version: &str, arch: &str) -> PathBuf {
    let (tree, file) = (
        tempfile::tempdir().unwrap(),
        folder.join(format!("{name}_{version}_{arch}.deb")),
    );
    fs::create_dir_all(folder).unwrap();
    let control = format!(
        "Package: {name}\nVersion: {version}\nArchitecture: {arch}\nMaintainer: test\nDescription: a test\n of two lines"
    );
    shell(
        tree.path(),
        &format!(
            "mkdir -m 755 DEBIAN opt; echo '{control}' >DEBIAN/control; echo {version} >opt/{name}; dpkg-deb -b . '{}'",
            file.display()
        ),
    );
    file
}

/// Indexes `pool/` as the suite `bookworm`, with the files under its `main/installer-amd64/`.
pub fn publish_debs(archive: &Path, signer: &Signer, fields: &str) {
    let suite = archive.join("dists/bookworm");
    for (component, arch) in [("main", "amd64"), ("main", "arm64"), ("contrib", "amd64")] {
        let index = format!("dists/bookworm/{component}/binary-{arch}");
        shell(archive, &format!(
            "mkdir -p pool/{component} {index}; rm -rf {index}/*
             dpkg-scanpackages --multiversion --arch {arch} pool/{component} >{index}/Packages
             cd {index}; xz -k Packages; gzip -n Packages; mkdir -p by-hash/SHA256
             for file in Packages.*; do cp $file by-hash/SHA256/$(sha256sum <$file | cut -c-64); done"
        ));
    }
    let sums = shell(
        &suite,
        "for file in */binary-*/Packages.* */installer-*/*/images/SHA256SUMS; do
        [ ! -f $file ] || echo \" $(sha256sum <$file | cut -c-64) $(wc -c <$file) $file\"; done",
    );
    let plain = shell(
        &suite,
        "for file in */binary-*/Packages.gz; do
        echo \" $(zcat $file | sha256sum | cut -c-64) $(zcat $file | wc -c) ${file%.gz}\"; done",
    );
    let release = format!(
        "Suite: bookworm\nCodename: bookworm\nDate: Sat, 02 Jan 2021 03:04:05 UTC\nAcquire-By-Hash: yes\n\
         Architectures: amd64 arm64\nComponents: main contrib\n{fields}SHA256:\n{sums}{plain}"
    );
    fs::write(suite.join("Release"), release).unwrap();
    signer.gpg(&suite, "--clearsign -o InRelease Release");
    signer.gpg(&suite, "--armor --detach-sign -o Release.gpg Release");
}

/// A package that installs `/opt/NAME`, which holds its version.
pub fn rpm(folder: &Path, name: &str, version: &str) -> PathBuf {
    rpm_for(folder, name, version, "noarch")
}

pub fn rpm_for(folder: &Path, name: &str, version: &str, arch: &str) -> PathBuf {
    let top = tempfile::tempdir().unwrap();
    let spec = format!(
        "Name: {name}\nVersion: {version}\nRelease: 1\nSummary: a & b\nLicense: MIT\nBuildArch: {arch}\n%description\ntest\n\
         %install\nmkdir -p %{{buildroot}}/opt\necho {version} >%{{buildroot}}/opt/{name}\n%files\n/opt/{name}\n"
    );
    fs::write(top.path().join("spec"), spec).unwrap();
    let top = top.path().display();
    shell(
        folder,
        &format!(
            "rpmbuild --quiet -bb --define '_topdir {top}' {top}/spec; cp {top}/RPMS/{arch}/* ."
        ),
    );
    folder.join(format!("{name}-{version}-1.{arch}.rpm"))
}

pub fn publish_rpms(repo: &Path, signer: Option<&Signer>, flags: &str) {
    shell(
        repo,
        &format!("rm -rf repodata; createrepo_c --quiet {flags} ."),
    );
    if let Some(signer) = signer {
        signer.gpg(repo, "--armor --detach-sign repodata/repomd.xml");
    }
}
