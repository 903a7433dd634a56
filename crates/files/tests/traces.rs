//! Traces as archives, workload models and spreadsheets write them.

use keirin_files::{Arrival, FileError, GpuTrace, LARGEST_FILE, Source, Trace};
use keirin_model::Duration;

fn source(text: &str) -> Source {
    Source::new("trace".to_owned(), text.as_bytes(), LARGEST_FILE).unwrap()
}

/// Each line is a job's number, submit time, run time, requested time and status.
fn swf(lines: &[[i32; 5]]) -> Trace {
    let line = |[number, submit, run, requested, status]: &[i32; 5]| {
        format!("{number} {submit} -1 {run} 4 -1 -1 -1 {requested} -1 {status} -1 -1 -1 0 -1 -1 -1\n")
    };
    Trace::read(&source(&format!("; MaxNodes: 8\n{}", lines.iter().map(line).collect::<String>()))).unwrap()
}

/// The seconds of each job's arrival, length and timeout.
fn times(trace: &Trace) -> Vec<(u64, u64, Option<u64>)> {
    let seconds = |duration: Duration| duration.0 / 1000;
    let of =
        |arrival: &Arrival| (seconds(arrival.at), seconds(arrival.duration.unwrap()), arrival.job.timeout.map(seconds));
    trace.scenario.jobs.iter().map(of).collect()
}

#[test]
fn a_job_with_no_requested_time_is_replayed_with_no_timeout() {
    let trace = swf(&[[1, 0, 100, -1, 1], [2, 10, 50, 20, 0], [3, 20, -1, -1, 5]]);
    assert_eq!((times(&trace), trace.dropped), (vec![(0, 100, None), (10, 20, Some(20))], 1));
}

#[test]
fn the_parts_of_a_job_are_one_job_with_or_without_its_own_line() {
    let summarized = [[1, 0, 30, 99, 1], [1, 0, 10, 99, 2], [1, -1, 20, 99, 3]];
    let in_parts_alone = [[2, 5, 7, 99, 2], [2, -1, 8, 99, 2], [2, -1, 9, 99, 4]];
    let trace = swf(&[summarized, in_parts_alone].concat());
    assert_eq!((times(&trace), trace.dropped), (vec![(0, 30, Some(99)), (5, 24, Some(99))], 0));
}

const NODES: &str = "sn,cpu_milli,memory_mib,gpu,model\na,8000,1024,1,T4\nb,8000,1024,2,V100\n";
const PODS: &str = "name,cpu_milli,memory_mib,num_gpu,gpu_milli\npod,100,1,1,600\n";

/// The thousandths of GPUs of each node.
fn gpus(nodes: &str) -> Result<Vec<u64>, FileError> {
    let trace = GpuTrace::read(&source(nodes), &source(PODS))?;
    Ok(trace.hosts.iter().map(|host| host.resources.gpu.unwrap().0).collect())
}

#[test]
fn a_list_of_nodes_means_the_same_however_a_spreadsheet_saved_it() {
    for nodes in [
        NODES.replace(',', ";"),
        NODES.replace(',', "\t").replace('\n', "\r"),
        NODES.replace(",1,", ",1.0,").replace(",2,", ",2.0E+00,"),
        format!("{NODES}Total,16000,2048,3,\n"),
        format!("{NODES},,,,\n\nGrand Total:,16000,2048,3\n"),
        format!("sep=;\nNodes, as of May\n\n{}", NODES.replace(',', ";")),
    ] {
        assert_eq!(gpus(&nodes), Ok(vec![1000, 2000]), "{nodes}");
    }
}

#[test]
fn a_row_that_is_no_node_is_refused_by_its_line() {
    for (row, cause) in [
        (",16000,2048,3,", "trace:5: this node has no name"),
        ("c,8.000,1024,1,T4", "trace:5: `cpu_milli` is `8.000`"),
        ("c,8000", "trace:5: the header has 5 cells, and this row has 2"),
    ] {
        let error = gpus(&format!("A title\n{NODES}{row}")).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
