//! Alibaba's GPU trace of 2023: a list of nodes and a list of pods, in CSV.

use csv::StringRecord;
use keirin_model::{Amounts, Cores, Devices, JobSpec, Size, Values, excerpt};
use serde::{Deserialize, de::DeserializeOwned};

use crate::{FileError, HostGroup, Source};

const MODEL_LABEL: &str = "model";
const COLUMNS_OF_NUMBERS: [&str; 5] = ["cpu_milli", "memory_mib", "gpu", "num_gpu", "gpu_milli"];

#[derive(Deserialize)]
struct Node {
    /// Its name. It is `None` only where the file has no such column.
    #[serde(default, deserialize_with = "present")]
    sn: Option<String>,
    cpu_milli: u32,
    memory_mib: u32,
    gpu: u8,
    model: String,
}

/// Tells an empty cell from a missing column.
fn present<'de, D: serde::Deserializer<'de>>(cell: D) -> Result<Option<String>, D::Error> {
    String::deserialize(cell).map(Some)
}

#[derive(Deserialize)]
struct Pod {
    name: String,
    cpu_milli: u32,
    memory_mib: u32,
    num_gpu: u8,
    gpu_milli: u16,
    #[serde(default)]
    gpu_spec: String,
}

/// A cluster, and the tasks that are offered to it.
pub struct GpuTrace {
    /// One for each node, with its GPUs' model in the label `model`.
    pub hosts: Vec<HostGroup>,
    /// One for each pod, in the file's order.
    pub jobs: Vec<JobSpec>,
}

/// A spreadsheet saves with semicolons or tabs in some places. No column's name has any of them, so the header tells.
fn delimiter(header: &str) -> u8 {
    header.bytes().find(|byte| b",;\t".contains(byte)).unwrap_or(b',')
}

/// Whether it is the row of sums that a spreadsheet puts below a table. No node or pod is called this.
fn is_totals(row: &StringRecord) -> bool {
    let title = row.iter().find(|cell| !cell.is_empty()).unwrap_or_default().trim_end_matches(':').to_lowercase();
    ["total", "totals", "grand total", "subtotal", "sum"].contains(&title.as_str())
}

/// `columns` are those that it must have. Its header is the first line that names `cpu_milli`, so a title may come first.
fn rows<Row: DeserializeOwned, T>(
    source: &Source,
    columns: &[&str],
    convert: impl Fn(Row) -> Result<T, String>,
) -> Result<Vec<T>, FileError> {
    let wrong = |cause: &dyn std::fmt::Display| {
        FileError(format!("{}: {cause}; it must be CSV with the columns {}", source.name, columns.join(", ")))
    };
    let text = source.text.replace("\r\n", "\n").replace('\r', "\n");
    let header = text.lines().enumerate().find(|(_, line)| line.to_lowercase().contains("cpu_milli"));
    let (lines_above, header) = header.ok_or_else(|| wrong(&"no line names the column `cpu_milli`"))?;
    let table = &text[text.split_inclusive('\n').take(lines_above).map(str::len).sum()..];
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(delimiter(header))
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(table.as_bytes());
    let headers: StringRecord =
        reader.headers().map_err(|error| wrong(&error))?.iter().map(str::to_lowercase).collect();
    if let Some(missing) = columns.iter().find(|&&column| !headers.iter().any(|header| header == column)) {
        return Err(wrong(&format_args!("it has no column `{missing}`")));
    }
    let mut converted = Vec::new();
    for row in reader.records() {
        let row = row.map_err(|error| wrong(&error))?;
        if row.iter().all(str::is_empty) || is_totals(&row) {
            continue;
        }
        let line = lines_above as u64 + row.position().map_or(0, csv::Position::line);
        let item = read_row(&row, &headers).and_then(&convert);
        converted.push(item.map_err(|cause| FileError(format!("{}:{line}: {cause}", source.name)))?);
    }
    if converted.is_empty() { Err(wrong(&"it has no rows")) } else { Ok(converted) }
}

/// Pandas writes a whole number as `8000.0`, and a spreadsheet as `8.0E+03`. `8.000` stays, as it may mean 8 or 8,000.
fn in_digits(cell: &str) -> Option<String> {
    let number = cell.parse::<f64>().ok().filter(|number| number.fract() == 0.0)?;
    (cell.ends_with(".0") || cell.contains(['e', 'E'])).then(|| number.to_string())
}

fn read_row<Row: DeserializeOwned>(row: &StringRecord, headers: &StringRecord) -> Result<Row, String> {
    if row.len() != headers.len() {
        return Err(format!(
            "the header has {} cells, and this row has {}; mend or remove it",
            headers.len(),
            row.len()
        ));
    }
    let plain = |(column, cell): (&str, &str)| {
        in_digits(cell).filter(|_| COLUMNS_OF_NUMBERS.contains(&column)).unwrap_or_else(|| cell.to_owned())
    };
    let cells: StringRecord = headers.iter().zip(row).map(plain).collect();
    cells.deserialize(Some(headers)).map_err(|error| match error.kind() {
        csv::ErrorKind::Deserialize { err, .. } if let Some(column) = err.field() => {
            let (name, cell) = (&headers[column as usize], excerpt(&row[column as usize]));
            format!("`{name}` is `{cell}` ({}); write a whole number, in digits alone", err.kind())
        }
        _ => error.to_string(),
    })
}

fn amounts(cpu_milli: u32, memory_mib: u32, gpu_milli: u64) -> Amounts {
    Amounts {
        cpu: Some(Cores(cpu_milli.max(1).into())),
        memory: Some(Size(u64::from(memory_mib) << 20)),
        disk: None,
        gpu: Some(Devices(gpu_milli)),
    }
}

fn job(pod: Pod) -> Result<JobSpec, String> {
    if pod.gpu_milli > 1000 || pod.num_gpu > 1 && pod.gpu_milli < 1000 {
        return Err(
            "a pod takes whole GPUs or a part of one; give `gpu_milli` 1000, or less where `num_gpu` is 1".to_owned()
        );
    }
    let (mut job, models) = (JobSpec::default(), pod.gpu_spec.split('|').map(|model| model.trim().to_uppercase()));
    (job.name, job.resources) = (
        pod.name.parse().ok(),
        amounts(pod.cpu_milli, pod.memory_mib, u64::from(pod.num_gpu) * u64::from(pod.gpu_milli)),
    );
    job.placement
        .require
        .extend((!pod.gpu_spec.is_empty()).then(|| (MODEL_LABEL.to_owned(), Values(models.collect()))));
    Ok(job)
}

impl GpuTrace {
    /// Columns that it has no use for are passed over.
    pub fn read(nodes: &Source, pods: &Source) -> Result<Self, FileError> {
        let host = |node: Node| {
            if node.sn.is_some_and(|name| name.is_empty()) {
                return Err("this node has no name in `sn`; give it one, or remove the row if it has totals".to_owned());
            }
            let labels = [(MODEL_LABEL.to_owned(), node.model.to_uppercase())].into();
            Ok(HostGroup {
                resources: amounts(node.cpu_milli, node.memory_mib, u64::from(node.gpu) * 1000),
                labels,
                ..HostGroup::default()
            })
        };
        Ok(Self {
            hosts: rows(nodes, &["cpu_milli", "memory_mib", "gpu", "model"], host)?,
            jobs: rows(pods, &["name", "cpu_milli", "memory_mib", "num_gpu", "gpu_milli"], job)?,
        })
    }
}
