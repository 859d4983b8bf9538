//! The page, as an admin meets it.

use serde_json::json;
use testkit::head::{Head, IMAGE_PART};
use testkit::simulators::blade::Blade;

use super::browser::Browser;
use super::{MARKUP, ROLLOUT, bring_up_two, site_with_racks};

#[test]
fn the_page_follows_the_cluster_and_works_by_keyboard() {
    let mut head = Head::serving(&site_with_racks(3));
    let browser = &mut Browser::start(&head.network);
    browser.open("http://127.0.0.1:8067/");
    browser.shows("#locked", "provision web");
    browser.open(&head.run("web"));
    browser.shows("#figures", "0 of 254");
    assert_eq!(browser.evaluate("location.href"), "http://127.0.0.1:8067/");
    browser.counts("[aria-label=r1c1] .slots > .vacant:nth-child(3)", 1);

    bring_up_two(&head);
    browser.shows("#figures", "1 of 254");
    browser.counts("[data-node=n03][aria-label^='n03, unhealthy']", 1);
    browser.shows("#problems", "n03");
    browser.shows("#activity", "unhealthy");

    opens_a_node_by_keyboard(browser);
    filters(browser);
    browser.click("[data-view=times]");
    browser.shows("#view-times", "Erasing the disk");
    browser.click("[data-view=rollouts]");
    browser.shows("#view-rollouts", "There has been no rollout");
    head.run(ROLLOUT);
    browser.shows("#view-rollouts", "Rollout 1 is running: 0 of 1 node done");
    browser.shows("#view-rollouts .stages", "n01");
    browser.click("[data-view=racks]");
    fits_themes_and_small_screens(browser);

    shows_a_transfer(&head, browser);

    head.kill();
    browser.shows("#lost", "does not answer");
    head.start();
    browser.shows("#link", "Live");

    head.apply(&site_with_racks(120));
    browser.counts("#racks.dense button", 10_082);
    // Cells stay the same elements, so that a change costs little.
    browser.evaluate("document.querySelector('[data-node=r3c6b14]').className += ' kept'");
    head.run("install r3c6b14 --yes");
    browser.counts(".kept[data-look=armed]", 1);

    head.run("web --new-token");
    browser.shows("#locked", "not the current one");
}

fn shows_a_transfer(head: &Head, browser: &mut Browser) {
    head.run("install n02 --yes --no-power --force");
    let blade = Blade::new(&head.nodes, 2);
    let window = blade.netboot().unwrap();
    let script = blade.as_root(&format!("{window}/script"), None).1;
    let root = script.lines().find_map(|it| it.strip_prefix("ROOT_URL="));
    let swarm = root
        .unwrap()
        .trim_matches('\'')
        .replace("/images/", "/swarm/");
    for left in [IMAGE_PART.len(), 4] {
        blade.as_root(&format!("{swarm}/announce?port=6881&left={left}"), None);
    }
    browser.shows("#figures", "76% 100% from peers");
    browser.click("[data-node=n02]");
    browser.shows("#node", "76% of 1 MiB, 100% of that from peers");
    browser.press("Escape");
}

fn opens_a_node_by_keyboard(browser: &mut Browser) {
    browser.press("/ Enter ArrowRight ArrowRight ArrowDown");
    let focus = "document.activeElement.dataset.node";
    assert_eq!(browser.evaluate(focus), "r1c2b03");
    browser.press("Enter");
    browser.shows("#node", "rack 1, r1c2, slot 3");
    browser.press("Escape");
    assert_eq!(browser.evaluate(focus), "r1c2b03");

    browser.press("n");
    browser.shows("#node .verdict", MARKUP);
    browser.shows("#node .scroll", MARKUP);
    browser.shows("#node .waterfall", "Loading the kernel");
    browser.counts("main img", 0);
    browser.click("[data-key=installer-log]");
    browser.shows("#node .scroll", "has sent no log");
    browser.press("Escape");
}

fn filters(browser: &mut Browser) {
    let wanted = [
        ("R2C3", "14 of 254"),
        ("@rack:1!r1c2b[01-04]", "79 of 254"),
        ("@state:redy", "did you mean"),
    ];
    for (text, said) in wanted {
        browser.press("/");
        browser.type_text(text);
        browser.shows("#matches", said);
        browser.press("Enter");
    }
    browser.click("#clear");
    browser.click("#chips [data-key=ready]");
    browser.counts("#racks button:not(.dimmed)", 1);
    browser.click("#clear");
}

fn fits_themes_and_small_screens(browser: &mut Browser) {
    for (scheme, shade) in [("dark", "< 60"), ("light", "> 200")] {
        let features = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        browser.call("Emulation.setEmulatedMedia", features);
        let red = r"getComputedStyle(document.body).backgroundColor.match(/\d+/)[0]";
        browser.wait_until(&format!("{red} {shade}"));
    }
    let phone = json!({"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": false});
    browser.call("Emulation.setDeviceMetricsOverride", phone);
    browser.wait_until("innerWidth == 360 && document.documentElement.scrollWidth <= 360");
}
