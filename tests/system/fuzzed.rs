//! The fuzz targets, on their seeds and on all that they have found.

#[path = "../../fuzz/targets/mod.rs"]
mod targets;

use std::fs;
use std::path::Path;

#[test]
fn every_target_holds_for_its_seeds_whole_and_cut_short() {
    let seeds = Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/seeds");
    for (name, target) in targets::ALL {
        let files = Vec::from_iter(fs::read_dir(seeds.join(name)).unwrap().flatten());
        assert!(!files.is_empty(), "{name} has no seeds");
        for file in files {
            eprintln!("{}", file.path().display());
            let seed = fs::read(file.path()).unwrap();
            (1..=3).for_each(|thirds| target(&seed[..seed.len() * thirds / 3]));
        }
    }
}
