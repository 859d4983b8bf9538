//! An install from an image, with the requests of `templates/node/init` and `install.sh`.

use anyhow::{Context, Result, ensure};
use memchr::memmem;
use provision::trust::ca_hash;

use super::{Image, Node};

/// What follows `before` in the first word of iPXE's script that starts and ends so.
fn word<'a>(script: &'a str, before: &str, end: &str) -> Option<&'a str> {
    let words = script.split_whitespace();
    let mut rests = words.filter_map(|word| word.strip_prefix(before));
    rests.find(|rest| rest.ends_with(end))
}

/// The value of a shell script's variable.
fn variable<'a>(script: &'a str, name: &str) -> Result<&'a str> {
    let mut lines = script.lines();
    let value = lines.find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
    let value = value.with_context(|| format!("the script has no {name}"))?;
    Ok(value.trim_matches('\''))
}

impl Node {
    /// From the BIOS to iPXE's script.
    async fn power_on(&self, loader: &[u8]) -> Result<String> {
        self.reboot();
        let name = self.lease(false).await?;
        ensure!(
            self.tftp(&name).await? == loader,
            "TFTP {name}: the content is wrong"
        );
        let name = self.lease(true).await?;
        let script = self.tftp(&name).await?;
        ensure!(script.starts_with(b"#!ipxe"), "TFTP {name}: not a script");
        self.keep(&name, &script);
        Ok(String::from_utf8(script)?)
    }

    /// From power-on to a loaded kernel. Returns iPXE's script.
    async fn load_kernel(&self, loader: &[u8], image: &Image) -> Result<String> {
        let script = self.power_on(loader).await?;
        let find = |end| word(&script, "", end).context("iPXE starts no installer");
        self.download(find("/kernel")?, &image.kernel).await?;
        self.download(find("/initrd")?, &image.initrd).await?;
        Ok(script)
    }

    /// Like [`Self::load_kernel`], but returns the boot window's URL.
    pub async fn start_kernel(&self, loader: &[u8], image: &Image) -> Result<String> {
        let script = self.load_kernel(loader, image).await?;
        let window = word(&script, "provision.url=", "");
        Ok(window.context("the kernel is told of no window")?.into())
    }

    /// From power-on through the install and the reboot to the first report.
    pub async fn install(&self, loader: &[u8], image: &Image) -> Result<()> {
        let script = self.load_kernel(loader, image).await?;
        let find = |before, end| word(&script, before, end).context("iPXE starts no installer");
        let window = find("provision.url=", "")?;
        let (head, _) = (window.split_once("/node/v1/")).context("the window is not the head's")?;
        self.head.replace(head.into());
        self.ca.take();
        if head.starts_with("https:") {
            let ca = self.http(&format!("{head}/node/v1/ca"), None).await?;
            let is_right = ca_hash(&ca) == find("provision.ca=", "")?;
            ensure!(is_right, "the CA has another hash than the kernel was told");
            self.ca.replace(Some(ca));
        }
        // The machine has a TPM, which an older netboot does not look for.
        if memmem::find(&image.initrd, b"\nshow_tpm").is_some() {
            let wanted = self.http(&format!("{window}/tpm"), None).await?;
            ensure!(wanted.is_empty(), "the head wants the TPM for an install");
        }
        self.run_installer(window, image).await?;
        self.power_on(loader).await?;
        ensure!(
            self.sign_in().await?,
            "no report was wanted after the install"
        );
        Ok(())
    }

    async fn run_installer(&self, window: &str, image: &Image) -> Result<()> {
        let ask =
            async |route, body: Option<&str>| self.http(&format!("{window}/{route}"), body).await;
        let script = ask("script", None).await?;
        let step = async |text: &str| {
            let is_known = script.contains(&format!("step \"{text}"));
            ensure!(is_known, "the script has no step `{text}`");
            let body = format!("log provision: {text}\nstep {text}\n");
            ask("progress", Some(&body)).await
        };
        let root = variable(&script, "ROOT_URL")?;
        step("fetching the image").await?;
        self.download(root, &image.root).await?;
        if script.contains("step \"verifying the image") {
            step("verifying the image").await?;
        }
        ask("config", None).await?;
        self.http(&root.replace("/root", "/disk-tools"), None)
            .await?;
        step("looking for the disk").await?;
        ask("erase", Some(&format!("disk vda\n{}", self.identity()))).await?;
        step("partitioning").await?;
        step("writing the image").await?;
        step("configuring the system").await?;
        for repo in variable(&script, "APT_KEYS")?.split_whitespace() {
            let key = format!("{}/mirror/{repo}/provision-key.asc", self.head.borrow());
            self.http(&key, None).await?;
        }
        step("installing the boot loader").await?;
        step("fetching the secrets").await?;
        let secrets = ask("secrets", None).await?;
        let mut words = secrets.split(|c: char| !c.is_ascii_hexdigit());
        let key = words.find(|word| word.len() == 32);
        let key = key.context("the secrets have no key")?;
        self.key.replace(key.into());
        ask("done", Some("\n")).await?;
        Ok(())
    }
}
