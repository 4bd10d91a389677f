//! CSV files as profilers write them and as people save them.

use std::io::{self, Read};

use super::*;

const LONG: &str = "Dispatch_Id,Kernel_Name,Counter_Name,Counter_Value\n";
const WIDE: &str = "Index,KernelName,BeginNs,A,B\n1,k,5,1.5,2\n2,k,6,3,4\n";

fn pairs(csv: &str) -> Vec<(String, f64)> {
    values_in(csv).into_iter().map(|value| (value.counter, f64::from_bits(value.bits))).collect()
}

#[track_caller]
fn assert_refused(csv: impl AsRef<[u8]>, expected: &str) {
    let message = read(csv).unwrap_err().to_string();
    assert!(message.contains(expected), "{message}");
}

#[test]
fn a_dispatch_that_recurs_keeps_each_passes_times() {
    let (store, counts) = read(
        "Dispatch_ID,Kernel_Name,GPU_ID,Start_Timestamp,Counter_Name,Counter_Value\n\
         1,k,Agent 2,13386742234691895,A,1\n1,k,Agent 2,13386742234691895,B,2\n\
         1,k,Agent 2,18446744073709551615,C,3\n",
    )
    .unwrap();
    let found = values(&store);
    let starts: Vec<_> = found.iter().filter_map(Value::start).collect();
    assert_eq!(starts, [13386742234691895, 13386742234691895, u64::MAX]);
    assert_eq!((counts.records, found[2].dispatch.get(Detail::Agent)), (2, Some(2)));
}

#[test]
fn metadata_is_never_taken_for_a_counter() {
    let csv = ",Index,KernelName,wave_size,obj,SQC_REQ_READ_1,wave_size_1,obj_1,Correlation_ID_1,\
               XCC_Index_5,sig.1,TCC_HIT[3],LDSInsts,DispatchNs,CompleteNs,DurationNs\n\
               0,0,k,64,0x7f,1,64,0x7e,9,0,0x0,2,3,10,20,10\n";
    let expected = [("SQC_REQ_READ_1", 1.0), ("TCC_HIT[3]", 2.0), ("LDSInsts", 3.0)];
    assert_eq!(pairs(csv), expected.map(|(name, value)| (name.to_owned(), value)));
}

#[test]
fn a_file_saved_another_way_gives_the_same_values() {
    let utf16 =
        format!("\u{feff}{WIDE}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    assert_eq!(values_in(utf16), values_in(WIDE));
    for variant in [
        format!("\u{feff}{WIDE}"),
        format!("Run \"7, on Tuesday\n\n,,,,\n{WIDE},,,,\n\n# the end\n"),
        format!("sep=;\n{}", WIDE.replace(',', ";").replace('.', ",")),
        WIDE.replace('\n', "\r\n"),
        WIDE.replace('\n', "\r"),
        WIDE.replace('\n', ",,\n"),
        WIDE.replace(',', "\t"),
        WIDE.replace(',', " , "),
        WIDE.replace("Index,KernelName", "DISPATCH ID,kernel name"),
        WIDE.replace("\n2", "\nIndex,KernelName,BeginNs,A,B\n2"),
        WIDE.trim_end().into(),
    ] {
        assert_eq!(values_in(&variant), values_in(WIDE), "{variant:?}");
    }
}

#[test]
fn blanks_are_left_out_and_other_oddities_kept() {
    let csv = "Index,KernelName,A,B,C\n0,k,,nan,-inf\n1,k,N/A, ,\n2,k,9007199254740993,9007199254740994,1e300\n";
    let (store, counts) = read(csv).unwrap();
    assert_eq!((counts.records, counts.values, counts.blank, counts.rounded), (3, 6, 4, 1));
    // The second NaN is the unknown duration of the dispatch that has no values.
    let (nan, large) = (f64::NAN, 9007199254740992.0);
    let expected = [nan, f64::NEG_INFINITY, nan, large, 9007199254740994.0, 1e300];
    assert!(values(&store).iter().map(|value| value.bits).eq(expected.map(f64::to_bits)));
}

#[test]
fn a_timestamp_that_has_lost_its_digits_gives_no_time() {
    let folder = Folder::with(&[(
        "a.csv",
        "Index,KernelName,BeginNs,EndNs,A\n0,rounded,8.1097E+14,8.1098E+14,1\n\
         1,half,8.1097E+14,810975000000000,1\n2,float,1.338674223469189e+16,1.33867422346939e+16,1\n\
         3,whole,1.5e1,2.5e1,1\n",
    )]);
    let output = folder.command("import a.csv -o s").output().unwrap();
    assert!(support::stderr(&output).contains("3 timestamps left out, too rounded"), "{output:?}");
    assert_eq!(folder.times("s"), "float:1:2010 whole:1:10 half:1:null rounded:1:null");
}

#[test]
fn a_column_of_words_is_passed_over_and_a_word_among_numbers_is_not() {
    let file = |a, b| format!("Index,KernelName,A,Remarks\n0,k,1,{a}\n1,k,2,{b}\n");
    let (_, counts) = read(file("checked", "")).unwrap();
    assert_eq!((counts.values, counts.text_columns), (2, vec!["Remarks".into()]));
    assert_refused(file("checked", "5"), "line 2: \"checked\"");
    assert_refused(file("5", "checked"), "line 3: \"checked\"");
    assert_refused(file("5 KB", "6 KB"), "line 2: \"5 KB\"");
    assert_refused("Index,KernelName,A,B\n0,k,1,oops\n", "line 2: \"oops\"");
}

#[test]
fn a_decimal_mark_is_never_guessed() {
    let file = |a, b| format!("Index;KernelName;A\n0;k;{a}\n1;k;{b}\n");
    assert_eq!(pairs(&file("1,234", "0,5"))[0].1, 1.234);
    assert_eq!(pairs(&format!("{LONG}0,k,A,1.234"))[0].1, 1.234);
    assert_refused(file("1,234", "7"), "line 2: \"1,234\" may have three decimals or a thousands");
    assert_refused(file("7", "16.384"), "line 3: \"16.384\" may have three decimals");
    assert_refused(file("1.234", "0,5"), "line 3: \"0,5\" in column \"A\" has ',' where line 2");
    assert_refused(file("1,048,576", "7"), "without thousands separators");
}

#[test]
fn a_bad_row_is_named_by_its_line_whatever_the_line_ending() {
    for ending in ["\n", "\r\n", "\r"] {
        for (row, cause) in [
            ("1,k,A,many", "\"many\" in column \"Counter_Value\" is not a number"),
            ("1,k,A,1e999", "\"1e999\" in column \"Counter_Value\" is too large"),
            ("1.5,k,A,1", "\"1.5\" in column \"Dispatch_Id\" is not a whole number"),
            ("1,k,,1", "the value has no counter name"),
            ("1,k,A", "the header has 4 cells and this row has 3"),
            ("1,f(a,b),A,1", "the header has 4 cells and this row has 5"),
            ("1,\"k,A,1\n2,k,A,1", "the header has 4 cells and this row has 2"),
        ] {
            let csv = format!("title\n{LONG}0,\"two\nlines\",A,1\n\n{row}\n").replace('\n', ending);
            assert_refused(csv, &format!("line 6: {cause}"));
        }
    }
    assert_refused([LONG.as_bytes(), b"0,caf\xe9,A,1\n"].concat(), "line 2: the text is not UTF-8");
}

#[test]
fn other_files_are_refused() {
    assert_refused("", "not a counter CSV file");
    assert_refused("Name,Calls,TotalDurationNs\nk,1,5\n", "not a counter CSV file");
    assert_refused(
        "Kind,Dispatch_Id,Kernel_Name,Grid_Size_X\n",
        "line 1: the header has no counter",
    );
    assert_refused("Dispatch_Id,Kernel_Name,Counter_Name\n", "no Counter_Value column");
    assert_refused(LONG.replace('\n', ",counter value"), "has \"counter value\" twice");
}

#[test]
fn endless_input_is_refused_at_a_limit() {
    let refusal = |start: String, byte| {
        let input = start.as_bytes().chain(io::repeat(byte));
        counters::read_csv(&Store::temporary().unwrap(), input, 0).unwrap_err().to_string()
    };
    assert!(refusal(String::new(), 0).starts_with("not a counter CSV file"));
    assert!(refusal(String::new(), b'\n').starts_with("not a counter CSV file"));
    assert!(refusal(format!("{LONG}0,\"k"), b'\n').starts_with("line 2: the row is over 4 MiB"));
}
