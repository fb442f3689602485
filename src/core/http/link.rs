//! Reading the `Link` header (RFC 8288 §3).

use http::HeaderMap;
use http::header::LINK;

/// One link of the header.
pub struct LinkValue<'a> {
    pub target: &'a str,
    parameters: &'a str,
}

impl<'a> LinkValue<'a> {
    pub fn parameter(&self, wanted: &str) -> Option<&'a str> {
        let mut parameters = self.parameters.split(';').filter_map(|parameter| parameter.split_once('='));
        let (_, value) = parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case(wanted))?;
        Some(value.trim_matches(['"', ',', ' ', '\t']))
    }
}

/// A target may have commas, so the header is not split as a list.
pub fn values(headers: &HeaderMap) -> impl Iterator<Item = LinkValue<'_>> {
    let lines = headers.get_all(LINK).into_iter().filter_map(|line| str::from_utf8(line.as_bytes()).ok());
    lines.flat_map(|line| line.split('<')).filter_map(|link| {
        let (target, parameters) = link.split_once('>')?;
        Some(LinkValue { target: target.trim(), parameters })
    })
}

/// Each link's target and its relation types.
pub fn all(headers: &HeaderMap) -> impl Iterator<Item = (&str, &str)> {
    values(headers).filter_map(|link| Some((link.target, link.parameter("rel")?)))
}

/// The target of the first link with this relation type.
pub fn find<'a>(headers: &'a HeaderMap, relation: &str) -> Option<&'a str> {
    let names_it = |relations: &str| relations.split_whitespace().any(|each| each.eq_ignore_ascii_case(relation));
    all(headers).find(|(_, relations)| names_it(relations)).map(|(target, _)| target)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_is_found_by_any_of_its_relations_in_any_spelling() {
        let line = r#"</a,b>; type=text/xml; REL="Self hub", </2>;rel=next, </3>; rel=next, </none>"#;
        let headers = HeaderMap::from_iter([(LINK, line.parse().unwrap())]);
        let found = ["self", "hub", "next", "prev"].map(|relation| find(&headers, relation));
        assert_eq!(found, [Some("/a,b"), Some("/a,b"), Some("/2"), None]);
    }
}
