//! Bad input is refused with its file, line and cause, and nothing is written.

use warpclock::trace::limits;

use crate::common::Scratch;
use crate::support::*;

#[track_caller]
fn refused(text: impl AsRef<[u8]>, parts: &[&str]) {
    let scratch = Scratch::new();
    scratch.write("kernel-1.traceg", text);
    scratch.refuses("import . -o out.wct", parts);
    assert_eq!(scratch.list(""), ["kernel-1.traceg"]);
}

fn good() -> String {
    one_warp(&numbered(&["ffffffff 1 R4 LDG.E 1 R2 4 1 0x1000 4 0", EXIT]))
}

#[test]
fn a_corrupt_line_is_named() {
    let cases = [
        ("0010 ffffffff", "0010 fffzffff", ":18: expected a lane mask in hexadecimal, but found `fffzffff`"),
        ("1 R4 LDG", "1 Q4 LDG", ":17: "),
        ("EXIT 0 0 0", "EXIT 2 R1", ":18: expected a register, but the line ends"),
        ("4 1 0x1000 4 0", "4 7 0x1000 4 0", ":17: expected an address mode"),
        ("4 1 0x1000 4 0", "4 2 0x1000 4 0", ":17: expected the addresses of 32 active lanes"),
        ("warp = 0", "warp = 1", ":15: a block of (32,1,1) threads has no warp 1"),
        ("warp = 0", "wrap = 0", ":15: cannot read `wrap = 0`"),
        ("insts = 2\n", "", ":16: expected `insts = n`"),
        ("insts = 2", "insts = 1", ":19: the warp ends after 2 instructions, but began with `insts = 1`"),
        ("block = 0,0,0", "block = 0,1,0", ":14: block (0,1,0) is outside the grid of (1,1,1)"),
        ("nregs = 32", "nregs = many", ":6: `nregs` must be a number, not `many`"),
        ("-grid dim = (1,1,1)\n", "", "no `-grid dim"),
    ];
    for (from, to, message) in cases {
        refused(good().replace(from, to), &["kernel-1.traceg", message]);
    }
}

#[test]
fn a_file_that_ends_early_is_refused() {
    let text = good();
    let cut = |before| &text[..text.find(before).unwrap()];
    refused(cut("0010"), &["kernel-1.traceg:17", "cut short", "`insts = 2`"]);
    refused(cut("#END_TB"), &["kernel-1.traceg:18", "ends before `#END_TB`"]);
    refused(cut("-nregs"), &["kernel-1.traceg:5", "ends within its header"]);
    refused("", &["kernel-1.traceg", "not a kernel's trace"]);
    let compressed =
        [zstd::encode_all(text.as_bytes(), 1).unwrap(), liblzma::encode_all(text.as_bytes(), 0).unwrap()];
    for bytes in compressed {
        refused(&bytes[..bytes.len() - 6], &["kernel-1.traceg", "ends early"]);
    }
}

#[test]
fn a_block_or_a_warp_may_not_come_twice() {
    refused(good() + &block("0,0,0", "", &numbered(&[EXIT])), &["block (0,0,0) appears again"]);
    refused(good().replace("#END_TB", "warp = 0\ninsts = 0\n#END_TB"), &[":19: warp 0 appears twice"]);
}

#[test]
fn the_first_fault_of_a_long_file_is_reported_on_any_threads() {
    let round = "0000 ffffffff 0 NOP 0 0 0\n".repeat(90_000);
    let scratch = Scratch::new();
    scratch.write("kernel-1.traceg", one_warp(&format!("{round}oops\n{round}again\n")));
    for threads in [1, 5] {
        scratch.refuses(&format!("import . -o out.wct --threads {threads}"), &[":90017: cannot read `oops`"]);
    }
}

#[test]
fn input_past_a_limit_is_refused() {
    refused(good().replace("(32,1,1)", "(64,64,1)"), &[":4: ", "limit of 1 to 1024 threads"]);
    refused(good().replace("(1,1,1)", "(4000000000,65535,65535)"), &[":3: ", "limit"]);
    refused(good().replace("warp = 0", "cluster cta = 16,0,0\nwarp = 0"), &[":15: ", "1 to 16 blocks"]);
    refused(
        good() + &"0".repeat(limits::LINE_BYTES + (1 << 20)),
        &[":20: a line is over the limit of 16 MiB"],
    );
    let variants: String = (0..1100).map(|value| format!("0000 ffffffff 1 R1 MOV 0 0 {value}\n")).collect();
    refused(one_warp(&variants), &["1024 different instructions"]);
}

#[test]
fn foreign_encodings_are_named() {
    refused(
        Vec::from_iter(format!("\u{feff}{}", good()).encode_utf16().flat_map(u16::to_le_bytes)),
        &["UTF-16"],
    );
    refused(good().replace('\n', "\r"), &["carriage return"]);
    refused([0x1f, 0x8b, 8, 0], &["gzipped"]);
}

#[test]
fn missing_files_and_bad_lists_are_named() {
    let scratch = Scratch::new();
    scratch.refuses("import . -o out.wct", &["no trace here"]);
    scratch.refuses("import nowhere -o out.wct", &["nowhere"]);
    scratch.write("kernel-1.traceg", good());
    scratch.refuses("import . -o out.wct --sass none.sass", &["none.sass"]);
    scratch.write("kernelslist.g", "kernel-1.traceg\nkernel-2.traceg\n");
    scratch.refuses("import . -o out.wct", &["kernelslist.g:2", "kernel-2.traceg"]);
    scratch.write("kernelslist.g", "MemcpyHtoD,0x1000\nkernel-1.traceg\n");
    scratch.refuses("import . -o out.wct", &["kernelslist.g:1", "MemcpyHtoD,0x<address>,<bytes>"]);
}
