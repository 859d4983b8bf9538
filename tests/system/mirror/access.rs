//! Upstreams that want a password and a client certificate.

use std::fs;
use std::net::TcpStream;
use std::process::{Command, Stdio};

use testkit::{Background, eventually, has};

use super::dnf::dnf_install;
use super::packages::{publish_rpms, rpm, shell};
use super::site::{Site, inventory};

/// Port 8443 wants both, and redirects packages to 8444, which notes in `seen` what it is shown.
const SERVER: &str = r#"
import base64, http.server, ssl, threading

class Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        login, is_own = self.headers['Authorization'], self.server.server_port == 8443
        if not is_own:
            with open('seen', 'a') as seen:
                print(login, self.connection.getpeercert(), file=seen)
        elif login != 'Basic ' + base64.b64encode(b'site:sesame').decode():
            return self.send_error(401)
        elif self.path.endswith('.rpm'):
            self.send_response(302)
            self.send_header('Location', 'https://127.0.0.1:8444' + self.path)
            return self.end_headers()
        super().do_GET()

for port, mode in (8444, ssl.CERT_OPTIONAL), (8443, ssl.CERT_REQUIRED):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile='../ca.pem')
    context.load_cert_chain('../server.pem', '../server.key')
    context.verify_mode = mode
    server = http.server.ThreadingHTTPServer(('127.0.0.1', port), Handler)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever).start()
"#;

const CA: &str = "ca: ca.pem";
const CERTIFICATE: &str = "client_certificate: client.pem, client_key: {file: client.key}";
const LOGIN: &str = "user: site, password: {file: password}";

fn repo(keys: &[&str]) -> String {
    let keys = keys.join(", ");
    format!(
        "el: {{type: rpm, url: 'https://127.0.0.1:8443/el', redirects: 'https://127.0.0.1:8444/el', {keys}}}"
    )
}

#[test]
fn a_password_and_a_certificate_reach_only_the_repos_own_server() {
    let mut site = Site::stopped(&repo(&[CA, CERTIFICATE, LOGIN]), "el");
    // Red Hat's certificates have further sections.
    shell(
        &site.path(""),
        "new='openssl req -x509 -newkey rsa:2048 -nodes'
         $new -keyout ca.key -out ca.pem -subj /CN=ca
         for name in server client; do
             $new -keyout $name.key -out $name.pem -subj /CN=$name -CA ca.pem -CAkey ca.key \
                 -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false
         done
         printf -- '-----BEGIN ENTITLEMENT DATA-----\\nAAAA\\n-----END ENTITLEMENT DATA-----\\n' >>client.pem",
    );
    rpm(&site.path("upstream/el"), "tool", "1");
    publish_rpms(&site.path("upstream/el"), None, "");
    let mut server = Command::new("python3");
    server
        .args(["-c", SERVER])
        .current_dir(site.path("upstream"))
        .stderr(Stdio::null());
    let _server = site.network.run(|| Background::start(&mut server));
    site.network.run(|| {
        eventually("the server listens", || {
            TcpStream::connect("127.0.0.1:8443").ok()
        })
    });

    let mut said = String::new();
    site.write("password", "sesame-not\n");
    for (keys, fix) in [
        (&[LOGIN][..], "name that in `ca`"),
        (&[CA, LOGIN], "is unreachable"),
        (
            &[CA, CERTIFICATE],
            "give the repo a `user` and a `password`",
        ),
        (
            &[CA, &CERTIFICATE.replace("client.key", "password")],
            "must be PEM",
        ),
        (
            &[CA, &CERTIFICATE.replace("client.key", "server.key")],
            "is the key of `client_certificate`",
        ),
        (
            &[CA, CERTIFICATE, LOGIN],
            "check the repo's `user` and `password`",
        ),
    ] {
        site.write("site.yaml", inventory(&repo(keys), "el"));
        let refusal = site.messages("mirror sync", 1);
        has(&refusal, fix);
        said += &refusal;
    }
    site.head.start();
    assert_eq!(site.get("el/repodata/repomd.xml"), Err(503));
    said += &site.warnings();
    site.write("password", "sesame\n");
    assert_eq!(dnf_install(&site, "tool"), "1\n");
    assert_eq!(
        fs::read_to_string(site.path("upstream/seen")).unwrap(),
        "None None\n"
    );

    said += &(site.log()
        + &site.run("render n01 install --show-secrets")
        + &site.run("mirror list --json"));
    let key = fs::read_to_string(site.path("client.key")).unwrap();
    for secret in ["sesame", "c2l0ZTpzZXNhbWU", key.lines().nth(3).unwrap()] {
        assert!(!said.contains(secret), "{said}");
        assert_eq!(
            shell(
                &site.path("state"),
                &format!("grep -rlF -D skip -e '{secret}' . || :")
            ),
            ""
        );
    }
}

#[test]
fn half_a_login_or_a_certificate_over_http_is_refused() {
    let site = Site::stopped(
        &format!("el: {{type: rpm, url: 'UP/el', user: site, {CERTIFICATE}}}"),
        "",
    );
    let errors = site.messages("check", 1);
    has(&errors, "`user` is of no use without `password`");
    has(&errors, "a client certificate needs HTTPS");
}
