//! Each subcommand's arguments, output and exit status, with no GPU.

use std::fs;

use serde_json::json;

use super::{Workspace, split_npy};

#[test]
fn check_reports_every_file_and_gives_the_worst_status() {
    let workspace = Workspace::new();
    assert_eq!(workspace.run("check saxpy.ptx --target 9.0").is(0, &["saxpy.ptx: ok"]).stderr, "");
    workspace.run("check saxpy.ptx --target sm_75").is(1, &["saxpy.ptx:2", "sm_75"]);
    workspace.run("check saxpy.ptx --target sm_91").is(2, &["sm_91"]);
    assert_eq!(
        workspace.run("check faulty.ptx saxpy.ptx").is(1, &["faulty.ptx:29", "1 error"]).stdout,
        "saxpy.ptx: ok\n"
    );
    workspace
        .run("check gone.ptx faulty.ptx x.npy .")
        .is(2, &["gone.ptx cannot", "faulty.ptx:29", "NumPy", ". cannot"]);
    workspace.run("check pairwise_l2.fatbin").is(2, &["is a fatbin"]);
    workspace
        .run_with_input("check -", &fs::read(workspace.at("faulty.ptx")).unwrap())
        .is(1, &["<stdin>:29"]);
    workspace.run("check").is(2, &["FILE"]);
}

#[test]
fn inspect_lists_all_three_formats() {
    let workspace = Workspace::new();
    let kernel = &workspace.run("inspect saxpy.ptx --json").is(0, &[]).json()["kernels"][0];
    assert_eq!(
        (&kernel["demangled"], &kernel["max_threads"]),
        (&json!("saxpy(int, float, float const*, float*)"), &json!(256))
    );
    assert_eq!(kernel["parameters"][1], json!({ "name": "a", "type": ".f32", "size": 4 }));

    let [cubin, fatbin] = ["sm_75.cubin", "fatbin"]
        .map(|end| workspace.run(&format!("inspect --json pairwise_l2.{end}")).json());
    let each = |list: &serde_json::Value, key: &str| {
        list.as_array().unwrap().iter().map(|item| item[key].clone()).collect::<Vec<_>>()
    };
    assert_eq!(each(&cubin["targets"], "target"), ["sm_75"]);
    assert_eq!(each(&fatbin["targets"], "format"), ["cubin", "ptx", "cubin"]);
    assert_eq!(
        each(&cubin["kernels"][0]["parameters"], "size"),
        each(&fatbin["kernels"][0]["parameters"], "size")
    );
    workspace
        .run("inspect pairwise_l2.fatbin")
        .is(0, &["cubin for sm_80, PTX 9.0 for sm_80, cubin for sm_90", "kernel pairwise_l2"]);
    workspace.run("inspect x.npy").is(2, &["NumPy"]);
    #[cfg(target_os = "linux")]
    workspace.run("inspect /proc/self/exe").is(2, &["for the host"]);
}

#[test]
fn every_kind_of_scalar_reaches_the_kernel_with_its_bits() {
    let workspace = Workspace::new();
    let arguments = [
        ("i8:-2", "fe"),
        ("u8:0xff", "ff"),
        ("bool:true", "01"),
        ("i16:-0x100", "00ff"),
        ("u16:1_000", "e803"),
        ("f16:1.5", "003e"),
        ("bf16:-inf", "80ff"),
        ("i32:+37", "25000000"),
        ("u32:4294967295", "ffffffff"),
        ("f32:-0", "00000080"),
        ("i64:-9223372036854775808", "0000000000000080"),
        ("u64:18446744073709551615", "ffffffffffffffff"),
        ("f64:2e0", "0000000000000040"),
        ("bytes:0102030405060708_090A0b", "0102030405060708090a0b"),
    ];
    let (mut parameters, mut body, mut expected) = (String::new(), String::new(), String::new());
    for (index, (_, bytes)) in arguments.iter().enumerate() {
        parameters += &format!(", .param .b8 p{index}[{}]", bytes.len() / 2);
        for byte in 0..bytes.len() / 2 {
            body += &format!(
                "ld.param.u8 %b, [p{index}+{byte}]; st.global.u8 [%to+{}], %b;\n",
                expected.len() / 2 + byte
            );
        }
        expected += bytes;
    }
    let start = ".version 7.0\n.target sm_70\n.address_size 64\n.entry echo(.param .u64 out";
    let text =
        format!("{start}{parameters}) {{ .reg .b16 %b; .reg .b64 %to; ld.param.u64 %to, [out];\n{body}}}");
    fs::write(workspace.at("echo.ptx"), text).unwrap();
    let given = arguments.map(|(argument, _)| argument).join(" ");
    workspace
        .run(&format!(
            "run echo.ptx --device cpu --grid 1 --block 1 out:out.npy:u8:{} {given}",
            expected.len() / 2
        ))
        .is(0, &[]);
    let file = fs::read(workspace.at("out.npy")).unwrap();
    assert_eq!(split_npy(&file).1.iter().map(|byte| format!("{byte:02x}")).collect::<String>(), expected);
}

#[test]
fn wrong_usage_of_run_says_what_to_write() {
    let workspace = Workspace::new();
    for (rest, part) in [
        ("--grid 1 --block 1 37", "i32:37"),
        ("--grid 1 --block 1 x.npy", "in:x.npy"),
        ("--grid 1 --block 1 int:3", "i8 i16"),
        ("--grid 1 --block 1 u8:256", "out of the range of u8"),
        ("--grid 1 --block 1 i32:1.5", "not a whole number"),
        ("--grid 1 --block 1 f16:1e9", "out of the range of f16"),
        ("--grid 1 --block 1 bytes:123", "two digits"),
        ("--grid 1 --block 1 inout:x.npy", "two files"),
        ("--grid 1 --block 1 out:y.npy:f32", "a shape"),
        ("--grid 1 --block 1 out:y.npy:float:3", "f32, f64"),
        ("--grid 1 --block 1 out:y.npy:f32:3,4", "37x37"),
        ("--grid 1 --block 1 out:y.npy:f32:99999999999x99999999999", "over the limit"),
        ("--grid 0 --block 1", "from 1"),
        ("--grid 1 --block 1,1,1,1", "three axes"),
        ("--grid 1", "--block"),
        ("--grid 1 --block 1 --device gpu", "`cuda:N`"),
        ("--grid 1 --block 1 --device cpu in:gone.npy", "gone.npy cannot be read"),
        ("--grid 1 --block 1 --device cpu i32:1", "parameter 2 (`a`)"),
    ] {
        workspace.run(&format!("run saxpy.ptx {rest}")).is(2, &[part]);
    }
    let two = fs::read_to_string(workspace.at("saxpy.ptx")).unwrap() + ".entry other() { ret; }";
    fs::write(workspace.at("two.ptx"), two).unwrap();
    workspace
        .run("run two.ptx --grid 1 --block 1 --device cpu")
        .is(2, &["saxpy(int, float", "other", "--kernel"]);
}

#[test]
fn explain_takes_words_or_a_log() {
    let workspace = Workspace::new();
    workspace.run("explain 218").is(0, &["CUDA_ERROR_INVALID_PTX", "warpline check"]);
    workspace.run("explain device kernel image is invalid").is(0, &["CUDA_ERROR_INVALID_IMAGE"]);
    workspace
        .run_with_input("explain -", b"\xff\nCUDA error: misaligned address\nCUBLAS_STATUS_EXECUTION_FAILED")
        .is(0, &["(716)", "(13)"]);
    workspace.run_with_input("explain", b"700\n").is(0, &["sanitizer"]);
    workspace.run("explain 12345").is(1, &["`12345` is not"]);
    workspace.run("explain -").is(2, &["nothing to explain"]);
}

#[test]
fn a_closed_pipe_changes_nothing() {
    let workspace = Workspace::new();
    let text = ".version 7.0\n.target sm_70\n.address_size 64\n.extern .func (.param .b32 r) vprintf(.param .b64 f, .param .b64 a);
        .global .b8 text[3] = {104, 10};
        .entry hello() {
            .reg .b64 %text; .param .b64 f, a; .param .b32 r;
            cvta.global.u64 %text, text; st.param.b64 [f], %text; st.param.b64 [a], 0; call (r), vprintf, (f, a);
        }";
    fs::write(workspace.at("hello.ptx"), text).unwrap();
    let hello = "run hello.ptx --grid 1 --block 2 --device cpu";
    assert_eq!(workspace.run(hello).is(0, &[]).stdout, "h\nh\n");
    for (line, status) in
        [("inspect saxpy.ptx", 0), ("explain 700", 0), ("check faulty.ptx", 1), ("--help", 0), (hello, 0)]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = workspace.command(line.split(' '));
        assert_eq!(
            command.stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap().code(),
            Some(status),
            "{line}"
        );
    }
}

#[test]
fn a_misspelt_instruction_is_not_just_sent_to_a_gpu() {
    let workspace = Workspace::new();
    let text = fs::read_to_string(workspace.at("unknown.ptx")).unwrap().replace("frobnicate", "popcc");
    fs::write(workspace.at("typo.ptx"), text).unwrap();
    workspace
        .run("run typo.ptx --grid 1 --block 1 --device cpu")
        .is(1, &["typo.ptx:6", "did you mean `popc`?"]);
}
