//! The `.wct` file.

use std::fs;

use warpclock::Progress;
use warpclock::import::{ImportOptions, open};
use warpclock::trace::synthetic::{Synthetic, Warp};
use warpclock::trace::{
    BlockReader, Command, FORMAT_VERSION, Launch, MemoryTrace, Schedule, Stream, Trace, Walker, WctWriter,
    write_wct,
};

use crate::common::{Scratch, assert_contains, trace};
use crate::support::*;

/// Five megabytes of text: blocks that share chunks, and warps of several segments.
fn varied() -> trace::Kernel {
    let kernel = trace::Kernel::new("varied", 400, 3, |block, warp| {
        let length = if (block + warp) % 97 == 0 { 4000 } else { u64::from(block % 50 + 17 * warp) };
        let address =
            |index: u64| trace::GLOBAL + ((index * 7919 + u64::from(block)) % 100_000) * (128 << (8 * warp));
        (0..length).map(|index| trace::load(4 + index as u32 % 7, 2, address(index))).collect()
    });
    trace::Kernel { period: 7, ..kernel }
}

#[test]
fn the_file_has_the_same_bytes_on_any_threads_and_reads_back_the_same() {
    let scratch = Scratch::new();
    let folder = scratch.trace("in", &[varied(), trace::streaming("second", 2), varied()]);
    let import = |threads| {
        let (path, progress) = (scratch.path(&format!("{threads}.wct")), Progress::default());
        let trace =
            open(&folder, &ImportOptions { threads: Some(threads), ..ImportOptions::default() }).unwrap();
        write_wct(&*trace, &path, &progress).unwrap();
        assert_eq!(progress.fraction(), 1.0);
        fs::read(path).unwrap()
    };
    assert!(import(1) == import(7));
    Imported::file(&scratch.path("7.wct")).assert_same(&Imported::file(&folder));
}

#[test]
fn blocks_can_be_read_in_any_order_from_many_threads() {
    let imported = Imported::text(&varied().text(1));
    let (kernel, expected) = (&imported.kernel, imported.steps());
    let read = |stride: u64| {
        let (mut reader, mut walker, mut steps) = (BlockReader::default(), Walker::default(), Vec::new());
        for block in (0..400).map(|turn| turn * stride % 400) {
            assert_eq!(kernel.open_block(&mut reader, block).unwrap(), [block as u32, 0, 0]);
            for warp in [2, 0, 1] {
                walker.open(kernel, &reader, warp).unwrap();
                while let Some((index, operands)) = walker.step(kernel).unwrap() {
                    steps.push((block, warp, kernel.code[index].pc, operands.to_vec()));
                }
            }
        }
        steps.sort_by_key(|step| (step.0, step.1));
        assert!(steps == expected);
    };
    std::thread::scope(|scope| [1, 133, 399].map(|stride| scope.spawn(move || read(stride))).map(drop));
    assert!(kernel.open_block(&mut BlockReader::default(), 400).is_err());
}

#[test]
fn a_file_of_version_1_still_reads() {
    let stored = Imported::file(&fixture("version-1.wct"));
    let text = Imported::file(&fixture("cluster-text"));
    let timing = |imported: &Imported| {
        Vec::from_iter(
            imported.kernel.code.iter().map(|it| (it.pc, it.op, it.control, it.immediate, it.executions)),
        )
    };
    assert!(timing(&stored) == timing(&text) && stored.steps() == text.steps());
    assert_contains(&stored.notes[0], &["version 1", "lacks streams"]);
    let [old, new] =
        ["version-1.wct", "cluster-text"].map(|name| open(fixture(name), &Default::default()).unwrap());
    assert_eq!((old.commands(), old.footprint(0).unwrap()), (new.commands(), new.footprint(0).unwrap()));
    assert_eq!((stored.kernel.launch.cluster, stored.kernel.launch.warp_instructions), ([2, 1, 1], 3718));
}

#[test]
fn a_file_of_the_first_release_opens_whole_and_keeps_its_digest() {
    let [stored, text] =
        ["released-0.1.0.wct", "dot-text"].map(|name| open(fixture(name), &Default::default()).unwrap());
    assert_eq!(stored.commands(), [text.commands(), &[Command::Launch(1)]].concat());
    assert_eq!(stored.digest(&Progress::default()).unwrap(), 0x7452_6393_528a_853e_d39b_e19b_afd9_e25b);
    let read = |kernel| Imported { kernel, notes: Vec::new() };
    let expected = read(text.kernel(0).unwrap());
    for index in [0, 1] {
        let found = read(stored.kernel(index).unwrap());
        assert!(found.steps() == expected.steps() && found.controls() == expected.controls());
        assert_eq!(stored.launch(index).unwrap(), Launch { id: 0, ..expected.kernel.launch.clone() });
        assert_eq!(stored.footprint(index).unwrap(), text.footprint(0).unwrap());
    }
}

#[test]
fn a_newer_version_is_refused() {
    let (scratch, mut bytes) = (Scratch::new(), fs::read(fixture("version-1.wct")).unwrap());
    bytes[8..12].copy_from_slice(&(FORMAT_VERSION + 1).to_le_bytes());
    scratch.write("new.wct", bytes);
    scratch.refuses("run new.wct", &["new.wct", "format version", "update warpclock"]);
}

#[test]
fn any_changed_byte_or_cut_is_an_error() {
    let scratch = Scratch::new();
    scratch.trace("in", &[trace::streaming("stream", 3)]);
    scratch.ok("import in -o new.wct");
    for bytes in [fixture("version-1.wct"), scratch.path("new.wct")].map(|path| fs::read(path).unwrap()) {
        for index in 0..bytes.len() {
            let mut changed = bytes.clone();
            changed[index] ^= 0x10;
            for damaged in [&changed, &bytes[..index]] {
                let read =
                    open(scratch.write("bad.wct", damaged), &ImportOptions::default()).and_then(|trace| {
                        trace.kernel(0)?.walk(|_, _, _, _| {})?;
                        trace.footprint(0)
                    });
                assert_contains(&read.unwrap_err().to_string(), &["bad.wct"]);
            }
        }
    }
}

#[test]
fn notes_are_stored() {
    let scratch = Scratch::new();
    scratch.write("kernel-1.traceg", one_warp(&numbered(&["ffffffff 0 FROB 0 0", EXIT])));
    scratch.ok("import . -o out.wct");
    assert_contains(&Imported::file(&scratch.path("out.wct")).notes[0], &["FROB (1)"]);
}

#[test]
fn a_listing_for_a_wct_is_refused() {
    let scratch = Scratch::new();
    scratch.write("old.wct", fs::read(fixture("version-1.wct")).unwrap());
    scratch.write("code.sass", "");
    scratch.refuses("run old.wct --sass code.sass", &["old.wct", "code.sass cannot be applied"]);
}

#[test]
fn commands_of_every_kind_keep_their_streams_and_waits() {
    let (scratch, mut schedule) = (Scratch::new(), Schedule::default());
    let [a, b] = [5, 6].map(|id| Stream { id, blocking: false });
    schedule.push(Command::Copy { address: 1, bytes: 2 }, a);
    schedule.push(Command::Fill { address: 3, bytes: 4 }, b);
    schedule.wait(a, &schedule.record(b));
    schedule.push(Command::Launch(0), a);
    schedule.push_programmatic(Command::Launch(1), a);
    schedule.push(Command::CopyWithin { from: 5, to: 6, bytes: 7 }, b);
    schedule.synchronize();
    schedule.push(Command::Unsimulated, b);
    schedule.push(Command::CopyBack { address: 8, bytes: 9 }, Stream::LEGACY);
    let mut writer = WctWriter::create(scratch.path("all.wct")).unwrap();
    for (id, architecture) in [(4, 80), (9, 86)] {
        let launch = Launch { id, cooperative: true, sm_count: 108, ..Synthetic::new("k").launch };
        let kernel = Synthetic { launch }.stream(5).architecture(architecture).build(|_| {}).unwrap();
        let index = writer.add(&kernel).unwrap();
        assert_eq!(writer.kernel(index).unwrap().launch, kernel.launch);
    }
    writer.finish(&schedule, vec!["a note".into()]).unwrap();

    let trace = open(scratch.path("all.wct"), &ImportOptions::default()).unwrap();
    assert_eq!(trace.commands(), schedule.commands());
    (0..7).for_each(|position| assert_eq!(trace.order(position), schedule.order(position)));
    assert_eq!((trace.order(2).after, trace.order(3).programmatic), (&[0, 1][..], Some(2)));
    assert_eq!(
        (trace.has_dependences(), trace.architecture(), trace.notes()),
        (true, 86, vec!["a note".into()])
    );
    let launch = trace.launch(1).unwrap();
    assert_eq!(launch, trace.kernel(1).unwrap().launch);
    assert_eq!((launch.id, launch.stream, launch.cooperative, launch.sm_count), (9, 5, true, 108));
}

#[test]
fn launches_share_their_code_and_equal_ones_share_all() {
    let scratch = Scratch::new();
    let size = |addresses: &[u64]| {
        let kernel = |&address: &u64| {
            let code = |warp: &mut Warp| {
                (0..500).for_each(|index| warp.op(&format!("IADD3 R4, R4, {:#x}, RZ", index * 7919 % 65521)));
                warp.load("LDG.E R4, [R2.64]", address, 4);
            };
            Synthetic::new("k").build(code).unwrap()
        };
        let trace = MemoryTrace::from_iter(addresses.iter().map(kernel));
        write_wct(&trace, scratch.path("k.wct"), &Progress::default()).unwrap();
        let stored = open(scratch.path("k.wct"), &ImportOptions::default()).unwrap();
        for (index, address) in addresses.iter().enumerate() {
            assert_eq!(stored.kernel(index).unwrap().code, trace.kernel(index).unwrap().code);
            assert_eq!(stored.footprint(index).unwrap().lines().next().unwrap().line, address / 128);
        }
        fs::metadata(scratch.path("k.wct")).unwrap().len()
    };
    let (one, same, other) = (size(&[128]), size(&[128; 5]), size(&[128, 256, 384, 512, 640]));
    assert!(one > 1500 && same < one + 100 && other < one + 4 * 300, "{one}, {same} and {other} bytes");
}
