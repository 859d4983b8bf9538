//! Another program holds the page's port while the daemon does not.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::time::Duration;

use testkit::eventually;
use testkit::head::{Head, SITE};

use super::browser::Browser;
use super::{Client, has};

/// Listens in the daemon's place, with this for `/page/listener`, until it is sent a key.
fn key_sent_to_stand_in(head: &Head, listener: &str, token: &str) -> String {
    let port = eventually("the port is free", || {
        head.network
            .run(|| TcpListener::bind("127.0.0.1:8067").ok())
    });
    port.set_nonblocking(true).unwrap();
    eventually("the page sends a key", || {
        let (mut stream, _) = port.accept().ok()?;
        stream
            .set_read_timeout(Some(Duration::from_secs(5)))
            .unwrap();
        let lines = BufReader::new(&stream).lines().map_while(Result::ok);
        let request = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
        assert!(!request.concat().contains(token), "{request:?}");
        let _ = write!(
            stream,
            "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{listener}"
        );
        let key = request
            .iter()
            .find_map(|line| line.strip_prefix("Authorization: Bearer "));
        key.map(String::from)
    })
}

fn status_with(head: &Head, key: &str) -> u16 {
    let client = Client {
        token: key.to_owned(),
        ..Client::new(head)
    };
    client.get("/api/v1/nodes").0
}

#[test]
fn an_open_page_gives_whoever_takes_the_port_nothing_that_the_daemon_accepts() {
    let mut head = Head::serving(SITE);
    let token = Client::new(&head).token;
    let listener = |head: &Head| Client::new(head).get("/page/listener").1;
    let browser = &mut Browser::start(&head.network);
    browser.open(&head.run("web"));
    browser.shows("#link", "Live");
    let stored = browser
        .evaluate("JSON.stringify([{...localStorage}, {...sessionStorage}, document.cookie])");
    assert!(!stored.to_string().contains(&token), "{stored}");
    let first = listener(&head);

    head.kill();
    let sent = key_sent_to_stand_in(&head, &first, &token);
    has(&stored.to_string(), &sent);
    browser.shows("#link", "Reconnecting");
    head.start();
    browser.shows("#link", "Live");
    assert_eq!(
        [&sent, &token].map(|key| status_with(&head, key)),
        [401, 200]
    );

    // The daemon moves, and what it says at its new port is repeated at the old one.
    head.apply(&SITE.replace("services: {", "services: {web: {port: 8068}, "));
    let sent = key_sent_to_stand_in(&head, &listener(&head), &token);
    assert_eq!(status_with(&head, &sent), 401);
}

#[test]
fn a_token_that_an_earlier_release_stored_is_taken_out_and_a_reload_needs_none() {
    let head = Head::serving(SITE);
    let token = Client::new(&head).token;
    let browser = &mut Browser::start(&head.network);
    browser.open("http://127.0.0.1:8067/");
    browser.shows("#locked", "provision web");
    browser.evaluate(&format!("localStorage.token = '{token}'"));
    for visit in ["?1", "?2"] {
        browser.open(&format!("http://127.0.0.1:8067/{visit}"));
        browser.wait_until(&format!("location.search == '{visit}'"));
        browser.shows("#link", "Live");
        assert_eq!(browser.evaluate("'token' in localStorage"), false);
    }
}
