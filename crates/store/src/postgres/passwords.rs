//! The password file, which has lines of `host:port:database:user:password`.

use std::{fs, io, os::unix::fs::PermissionsExt, path::Path};

/// The password of the first line that matches. Like libpq, it does not use a file that others can read.
pub(super) fn look_up(path: &Path, wanted: [&str; 4]) -> Result<Option<String>, String> {
    let unreadable = |error| format!("cannot read the password file {}: {error}", path.display());
    match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(unreadable(error)),
        Ok(file) if file.permissions().mode() & 0o077 != 0 => {
            Err(format!("the password file is not used while others can read it; run `chmod 600 {}`", path.display()))
        }
        Ok(_) => Ok(find(&String::from_utf8_lossy(&fs::read(path).map_err(unreadable)?), wanted)),
    }
}

fn find(text: &str, wanted: [&str; 4]) -> Option<String> {
    let matches =
        |fields: &Vec<String>| fields.iter().zip(wanted).all(|(field, wanted)| field == "*" || field == wanted);
    let lines = text.lines().filter(|line| !line.starts_with('#')).map(fields);
    lines.filter(matches).find_map(|fields| fields.into_iter().nth(wanted.len()))
}

/// A backslash makes the next character an ordinary one.
fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut characters) = (Vec::new(), String::new(), line.chars());
    while let Some(character) = characters.next() {
        match character {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(characters.next().unwrap_or('\\')),
            _ => field.push(character),
        }
    }
    fields.push(field);
    fields
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_whole_line_that_matches_gives_the_password() {
        let text = "#*:*:*:*:comment\n\n*:*:*\ndb:1:*:ada:first\r\n\\:\\:1:*:*:*:a\\:b\\\\c\n*:*:keirin:*:last\n";
        let password = |host, database| find(text, [host, "1", database, "ada"]);
        assert_eq!(password("db", "keirin").unwrap(), "first");
        assert_eq!(password("::1", "keirin").unwrap(), "a:b\\c");
        assert_eq!(password("other", "keirin").unwrap(), "last");
        assert_eq!(password("other", "other"), None);
    }
}
