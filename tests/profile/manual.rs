//! The commands of docs/profiles.md print what it shows.

use std::fs;

use crate::{file, support};

#[test]
fn the_manuals_commands_print_what_it_shows() {
    let folder = tempfile::tempdir().unwrap();
    let before = fs::read_to_string(file("released.folded")).unwrap();
    fs::write(folder.path().join("after.folded"), before.replace("render 161686", "render 322529"))
        .unwrap();
    fs::write(folder.path().join("before.folded"), before).unwrap();
    fs::copy(file("released.pb.gz"), folder.path().join("cpu.pb.gz")).unwrap();

    let examples: Vec<_> =
        include_str!("../../docs/profiles.md").split("\n$ sigring ").skip(1).collect();
    assert_eq!(examples.len(), 4);
    for example in examples {
        let mut lines = example.lines().take_while(|line| *line != "```");
        let arguments = lines.next().unwrap().split(' ').map(|it| it.trim_matches('\''));
        let output = support::sigring().args(arguments).current_dir(&folder).output().unwrap();
        let printed = support::stderr(&output) + &String::from_utf8(output.stdout).unwrap();
        assert!(output.status.success(), "{printed}");
        let mut printed_lines = printed.lines();
        for line in lines.filter(|line| *line != "...") {
            assert!(printed_lines.any(|it| it == line), "no {line:?} in\n{printed}");
        }
    }
}
