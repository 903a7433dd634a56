//! The one place that calls the YAML library. JSON is read as the YAML that it is.

use std::fmt;

use keirin_model::Problem;
use serde::de::{self, DeserializeOwned, DeserializeSeed, IgnoredAny};
use serde_saphyr::{
    Options,
    granit_parser::{Event, Parser, ScalarStyle},
};

use crate::{FileError, Source, diagnostic};

pub(crate) const DEEPEST_NESTING: usize = 32;
pub(crate) const MOST_VALUES: usize = 200_000;
/// Of all text, once aliases are expanded.
pub(crate) const MOST_TEXT: usize = 4 << 20;

/// A file of over 1 MiB may have more in proportion.
fn options(text: &str) -> Options {
    let scale = text.len().div_ceil(1 << 20).max(1);
    let (values, bytes) = if scale == 1 { (MOST_VALUES, MOST_TEXT) } else { (text.len(), scale * MOST_TEXT) };
    serde_saphyr::options! {
        // These three keep `no`, `null` and `~` as the text that was typed.
        strict_booleans: true,
        null_as_string: true,
        reject_unsupported_tags: true,
        budget: serde_saphyr::budget! {
            max_depth: DEEPEST_NESTING,
            max_nodes: values,
            max_events: 4 * values,
            max_total_scalar_bytes: bytes,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: values },
    }
}

impl Source {
    /// Reads the file, then asks `problems` what else is wrong with it.
    pub(crate) fn parse<T: DeserializeOwned>(&self, problems: impl Fn(&T) -> Vec<Problem>) -> Result<T, FileError> {
        const MOST_SHOWN: usize = 10;
        let text = self.as_typed(false)?;
        let parsed = serde_saphyr::from_str_with_options(without_empty_documents(&text), options(&text));
        let value = parsed.map_err(|error| FileError(diagnostic::render(&self.name, &error)))?;

        let shown: Vec<_> = problems(&value).iter().take(MOST_SHOWN).map(|problem| self.point_at(problem)).collect();
        if shown.is_empty() { Ok(value) } else { Err(FileError(shown.join("\n\n"))) }
    }

    /// Another program's file, in which a key may repeat. Each scalar but a null or a plain integer is the text that was typed.
    pub(crate) fn parse_loosely(&self) -> Result<serde_json::Value, FileError> {
        let text = self.as_typed(true)?;
        let mut options = options(&text);
        (options.duplicate_keys, options.null_as_string) = (serde_saphyr::DuplicateKeyPolicy::LastWins, false);
        serde_saphyr::from_str_with_options(without_empty_documents(&text), options)
            .map_err(|error| FileError(diagnostic::render(&self.name, &error)))
    }

    /// The text, guarded against the two ways in which YAML would change what was typed without a word.
    fn as_typed(&self, is_loose: bool) -> Result<String, FileError> {
        if !is_loose && !self.text.contains('!') && !self.text.contains("placement") {
            return Ok(self.text.clone());
        }
        let (mut text, mut copied) = (String::new(), 0);
        let (mut follows_placement, mut depth_in_placement) = (false, 0);
        for (event, span) in Parser::new_from_str(self.text.as_str()).map_while(Result::ok) {
            match &event {
                // It would drop the `!` of `command: ! grep …`, which inverts the command.
                Event::Scalar { tag: Some(tag), .. } if tag.to_string() == "!" => {
                    return Err(FileError(format!("{}:{}: {}", self.name, span.start.line(), diagnostic::LEADING_TAG)));
                }
                // Where a list may stand too, it would read the label `1.10` as the number 1.1.
                Event::Scalar { value, style: ScalarStyle::Plain { .. }, .. }
                    if could_be_misread(value)
                        && if is_loose {
                            value != "~" && !value.eq_ignore_ascii_case("null")
                        } else {
                            depth_in_placement > 0
                        } =>
                {
                    if let Some(bytes) = span.byte_range().filter(|bytes| self.text.get(bytes.clone()) == Some(value)) {
                        text.extend([&self.text[copied..bytes.start], "'", value, "'"]);
                        copied = bytes.end;
                    }
                }
                Event::MappingStart { .. } if follows_placement || depth_in_placement > 0 => depth_in_placement += 1,
                Event::MappingEnd { .. } if depth_in_placement > 0 => depth_in_placement -= 1,
                _ => {}
            }
            follows_placement = matches!(&event, Event::Scalar { value, .. } if value == "placement");
        }
        Ok(text + &self.text[copied..])
    }

    /// Parses again and fails at the problem's key, so that it is shown like any other error.
    fn point_at(&self, problem: &Problem) -> String {
        let finder = FailAt { path: &problem.path, problem };
        match serde_saphyr::with_deserializer_from_str_with_options(&self.text, options(&self.text), |from| {
            finder.deserialize(from)
        }) {
            Err(error) if error.location().is_some() && diagnostic::is_ours(&error) => {
                diagnostic::render(&self.name, &error)
            }
            _ => format!("{}: {problem}", self.name),
        }
    }
}

/// Leaves out the documents at the end that have only comments, such as a last line of `--- # the end`.
fn without_empty_documents(text: &str) -> &str {
    let is_blank = |line: &str| line.trim().is_empty() || line.trim_start().starts_with('#');
    let (mut end, mut line_start) = (text.len(), text.len());
    for line in text.split_inclusive(['\r', '\n']).rev() {
        line_start -= line.len();
        match line.strip_prefix("---").or(line.strip_prefix("...")) {
            Some(rest) if is_blank(rest) && !rest.starts_with('#') => end = line_start,
            None if is_blank(line) => {}
            _ => break,
        }
    }
    &text[..end]
}

fn could_be_misread(plain: &str) -> bool {
    let is_plain_integer = plain.parse::<u32>().is_ok_and(|number| number.to_string() == plain);
    let starts_like_a_number = plain.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first));
    let is_keyword = ["true", "false", "null", "~"].contains(&plain.to_lowercase().as_str());
    (starts_like_a_number && !is_plain_integer || is_keyword) && !plain.contains('\'')
}

#[derive(Clone, Copy)]
struct FailAt<'a> {
    path: &'a [String],
    problem: &'a Problem,
}

impl<'de> DeserializeSeed<'de> for FailAt<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        if self.path.is_empty() {
            return Err(de::Error::custom(self.problem));
        }
        from.deserialize_any(self)
    }
}

impl<'de> de::Visitor<'de> for FailAt<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a map or a list")
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            match key == self.path[0] {
                true => map.next_value_seed(Self { path: &self.path[1..], ..self })?,
                false => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        for _ in 0..self.path[0].parse().unwrap_or(0) {
            items.next_element::<IgnoredAny>()?;
        }
        items.next_element_seed(Self { path: &self.path[1..], ..self }).map(drop)
    }
}
