//! What `evcxr_display` prints, read as evcxr reads it.

use std::collections::HashMap;
use std::fmt;
use std::process::Command;

use warpline::prelude::*;

use crate::{device, device_with};

const CHILD: &str = "WARPLINE_TEST_IS_CELL";
const NEXT: &str = "the next cell";

#[derive(Clone, Copy, DeviceType)]
struct Awkward {
    number: u8,
}

impl fmt::Debug for Awkward {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "<b>&{}\nEVCXR_END_CONTENT\nafter", self.number)
    }
}

fn run_cells() {
    let device = device();
    let counting = |len| Array::arange(0, len, 1, &device);
    let row = Array::arange(0, 100_000, 1, &device_with(16 << 20)).eval().unwrap();
    let zeros = Array::from_slice(&[0], [1, 1], &device).unwrap();
    let cells: [&dyn Fn(); 12] = [
        &|| Array::full([], 1.5f32, &device).evcxr_display(),
        &|| counting(0).reshape([3, 0]).evcxr_display(),
        &|| counting(3).evcxr_display(),
        &|| counting(12).reshape([2, 2, 3]).evcxr_display(),
        &|| (row.insert_axis(1) + &row).evcxr_display(),
        &|| counting(1400).reshape([7, 1, 200]).evcxr_display(),
        &|| row.slice(s![..2]).broadcast_to([2; 40]).evcxr_display(),
        &|| (1i32 / &zeros).evcxr_display(),
        &|| Array::full([1], Awkward { number: 7 }, &device).evcxr_display(),
        &|| counting(6).reshape([2, 3]).picture().evcxr_display(),
        &|| (1i32 / &zeros).picture().evcxr_display(),
        &|| (&zeros + 1).explain().unwrap().evcxr_display(),
    ];
    for cell in cells {
        println!("{NEXT}");
        cell();
    }
}

/// The content by its media type.
fn contents(output: &str) -> HashMap<&str, String> {
    let (mut lines, mut contents) = (output.lines(), HashMap::new());
    while let Some(line) = lines.next() {
        if let Some(media_type) = line.strip_prefix("EVCXR_BEGIN_CONTENT ") {
            let content: Vec<_> = lines.by_ref().take_while(|&line| line != "EVCXR_END_CONTENT").collect();
            contents.insert(media_type, content.join("\n"));
        }
    }
    contents
}

/// Each row of a table, with its cells' texts between bars.
fn rows(html: &str) -> Vec<String> {
    let row = |row: &str| {
        let cells = row.split('<').filter(|tag| tag.starts_with("th>") || tag.starts_with("td"));
        cells.map(|tag| tag.split_once('>').unwrap().1.trim()).collect::<Vec<_>>().join("|")
    };
    html.split("<tr>").skip(1).map(row).collect()
}

fn from_base64(text: &str) -> Vec<u8> {
    assert_eq!(text.len() % 4, 0);
    let digits: Vec<_> = ('A'..='Z').chain('a'..='z').chain('0'..='9').chain(['+', '/']).collect();
    let six_bits = |digit| format!("{:06b}", digits.iter().position(|&own| own == digit).unwrap());
    let bits: String = text.trim_end_matches('=').chars().map(six_bits).collect();
    (0..bits.len() / 8).map(|byte| u8::from_str_radix(&bits[8 * byte..][..8], 2).unwrap()).collect()
}

#[test]
fn cells_show_tables_pictures_and_errors() {
    if std::env::var_os(CHILD).is_some() {
        return run_cells();
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    let output = command.args(["notebook::cells_show", "--nocapture"]).env(CHILD, "1").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let output = String::from_utf8(output.stdout).unwrap();
    let cells: Vec<_> = output.split(NEXT).skip(1).map(contents).collect();
    let [single, empty, vector, volume, huge, slabs, deep, failed, awkward, picture, undrawn, explanation] =
        &cells[..]
    else {
        panic!("{output}")
    };
    let (html, plain) = ("text/html", "text/plain");

    assert_eq!(single[plain], format!("Array<f32> of shape [] on {}\n1.5", device()));
    assert_eq!(rows(&single[html]), ["1.5"]);
    assert!(empty[html].contains("Array&lt;i32&gt; of shape [3, 0]") && rows(&empty[html]).is_empty());
    assert_eq!(rows(&vector[html]), ["0|1|2", "0|1|2"]);
    assert_eq!(rows(&volume[html]), ["|0|1|2", "0, 0|0|1|2", "0, 1|3|4|5", "1, 0|6|7|8", "1, 1|9|10|11"]);

    let huge = rows(&huge[html]);
    assert_eq!([&huge[0], &huge[4]], ["|0|1|2|⋯|99997|99998|99999", "⋮|⋮|⋮|⋮|⋱|⋮|⋮|⋮"]);
    assert_eq!(huge[7..], ["99999|99999|100000|100001|⋯|199996|199997|199998"]);
    assert_eq!(rows(&slabs[html])[5], "4, 0|800|801|802|⋯|997|998|999");
    assert!(deep[html].contains(&format!("at [{}...]", "0, ".repeat(28))));
    assert_eq!(rows(&deep[html])[2048..], [format!("{}1|0|1", "1, ".repeat(10))]);

    assert!(failed[plain].contains("divide by zero") && undrawn[plain].contains("divide by zero"));
    assert_eq!(rows(&awkward[html])[1], "&lt;b&gt;&amp;7\n EVCXR_END_CONTENT\nafter");
    assert!(awkward[plain].ends_with("after]"));
    assert!(explanation[plain].starts_with("pass 1"));

    let expected = Array::arange(0, 6, 1, &device()).reshape([2, 3]).picture().fit(512);
    assert_eq!(from_base64(&picture["image/png"]), expected.to_png().unwrap());
    assert_eq!(picture[plain], "Picture of 2 by 3 elements, from 0.0 to 5.0");
}
