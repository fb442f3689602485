//! The ways in which values are written, each as a type that serde reads. `units` parses the text inside them.

use std::fmt;
use std::marker::PhantomData;
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderName, HeaderValue};
use ipnet::IpNet;
use serde::de::value::{SeqAccessDeserializer, StrDeserializer};
use serde::de::{DeserializeOwned, Error, SeqAccess, Unexpected, Visitor};
use serde::{Deserialize, Deserializer};
use url::Url;

use super::error::Invalid;
use super::hosts::HostPattern;
use super::units::{self, choice};
use super::{
    Address, Addresses, CatchUp, Hints, Listen, LogFormat, RedirectForm, ServerUrl, Throttle, Token, Upstream, tls,
    upstream,
};
use crate::core::policy::patterns::{Agents, Names, Pattern};
use crate::core::policy::settings::Destination;

/// A wrapper that says how its value is written. Its functions are for `#[serde(deserialize_with)]`.
pub trait Notation: DeserializeOwned {
    type Value;

    fn value(self) -> Self::Value;

    /// Reads a `Value` or an `Option` of one.
    fn read<'de, D: Deserializer<'de>, T: From<Self::Value>>(input: D) -> Result<T, D::Error> {
        Ok(Self::deserialize(input)?.value().into())
    }

    fn list<'de, D: Deserializer<'de>, T: FromIterator<Self::Value>>(input: D) -> Result<T, D::Error> {
        // Only inside an `Option` does `toml` give an error the line of its member, and not that of the list.
        Ok(Vec::<Option<Self>>::deserialize(input)?.into_iter().flatten().map(Self::value).collect())
    }

    /// Reads a list that is not empty, or one value without brackets.
    fn one_or_more<'de, D: Deserializer<'de>, T: From<Vec<Self::Value>>>(input: D) -> Result<T, D::Error> {
        let all: Vec<_> = input.deserialize_any(OneOrMore(PhantomData))?.into_iter().map(Self::value).collect();
        if all.is_empty() { Err(must_be("one value or more")) } else { Ok(all.into()) }
    }
}

macro_rules! notations {
    ($input:ident; $($name:ident($type:ty) = $read:expr;)*) => {$(
        #[derive(Clone, Debug, PartialEq)]
        pub struct $name(pub $type);

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>($input: D) -> Result<Self, D::Error> {
                $read.map(Self)
            }
        }

        impl Notation for $name {
            type Value = $type;

            fn value(self) -> $type {
                self.0
            }
        }
    )*};
}

notations! { input;
    Flag(bool) = bool::deserialize(input);
    Period(Duration) = quantity(input, units::duration);
    PeriodOrForever(Duration) = quantity(input, |text| units::duration_or("forever", text));
    Timeout(Duration) = quantity(input, units::duration).and_then(above_zero);
    TimeoutOrNever(Duration) = quantity(input, |text| units::duration_or("never", text)).and_then(above_zero);
    PeriodOrOff(Option<Duration>) = quantity(input, units::duration_or_off)?.map(above_zero).transpose();
    PollInterval(Duration) = text(input, units::poll_interval);

    Size(u64) = quantity(input, units::size);
    DocumentSize(usize) = within(Size::read(input)?, 1..=1 << 30, "more than zero and at most 1GiB");
    // hyper takes no smaller buffer.
    HeaderSize(usize) = within(Size::read(input)?, 8 << 10..=1 << 20, "8KiB to 1MiB");

    Name(String) = text(input, units::name);
    ElementName(String) = text(input, units::element_name);
    Header(HeaderName) = text(input, units::header_name);
    ElementNames(Arc<[String]>) = ElementName::list(input);
    HeaderNames(Arc<[HeaderName]>) = Header::list(input);
    ParameterNames(Names) = Name::list(input).map(Names);
    AgentNames(Agents) = Name::list(input).map(Agents);
    FilePath(PathBuf) = text(input, units::file_path);
    PathPattern(Pattern) = text(input, units::path_pattern);
    Secret(Token) = text(input, units::token);

    ListenAddress(SocketAddr) = text(input, units::listen_address);
    ListenAddresses(Listen) = Listen::new(ListenAddress::one_or_more(input)?).map_err(Invalid::into_serde);
    Network(IpNet) = text(input, units::network);
    Host(HostPattern) = text(input, HostPattern::parse);
    OriginUrl(Upstream) = text(input, Upstream::at);
    OriginAddress(Address) = text(input, Address::parse);
    OriginHost(HeaderValue) = text(input, upstream::host_header);
    StoreUrl(ServerUrl) = text(input, ServerUrl::parse);
    OptionalUrl(Option<Url>) = text(input, units::optional_url);
    MovedTo(Option<Destination>) = text(input, units::destination);
    AcmeHost(String) = text(input, tls::acme_host);
    AcmeDirectory(String) = text(input, units::optional_url).map(|url| url.map_or(tls::LETS_ENCRYPT.into(), Url::into));

    CatchUpChoice(CatchUp) = catch_up(input);
    HintsChoice(Hints) = text(input, units::hints);
    ThrottleChoice(Throttle) = one_of(input, &[("off", Throttle::Off), ("on", Throttle::On), ("dry-run", Throttle::DryRun)]);
    RedirectChoice(RedirectForm) = one_of(input, &[("http", RedirectForm::Http), ("xml", RedirectForm::Xml)]);
    FormatChoice(LogFormat) = one_of(input, &[("combined", LogFormat::Combined), ("json", LogFormat::Json)]);
    AddressesChoice(Addresses) =
        one_of(input, &[("none", Addresses::None), ("network", Addresses::Network), ("full", Addresses::Full)]);
}

/// A whole number from `MIN` to `MAX`.
#[derive(Clone, Debug, PartialEq)]
pub struct Count<const MIN: usize, const MAX: usize>(pub usize);

impl<'de, const MIN: usize, const MAX: usize> Deserialize<'de> for Count<MIN, MAX> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let number = usize::deserialize(input).ok().filter(|number| (MIN..=MAX).contains(number));
        number.map(Self).ok_or_else(|| must_be(&format!("a whole number from {MIN} to {MAX}")))
    }
}

impl<const MIN: usize, const MAX: usize> Notation for Count<MIN, MAX> {
    type Value = usize;

    fn value(self) -> usize {
        self.0
    }
}

fn text<'de, D: Deserializer<'de>, T>(input: D, parse: impl Fn(&str) -> Result<T, Invalid>) -> Result<T, D::Error> {
    parse(&String::deserialize(input)?).map_err(Invalid::into_serde)
}

fn one_of<'de, D: Deserializer<'de>, T: Copy>(input: D, choices: &[(&str, T)]) -> Result<T, D::Error> {
    text(input, |text| choice(text, choices))
}

fn catch_up<'de, D: Deserializer<'de>>(input: D) -> Result<CatchUp, D::Error> {
    match toml::Value::deserialize(input)? {
        toml::Value::Boolean(false) => Ok(CatchUp::Off),
        toml::Value::Boolean(true) => Ok(CatchUp::Deltas),
        toml::Value::String(text) if text.eq_ignore_ascii_case("all") => Ok(CatchUp::All),
        _ => Err(must_be("true or false, without quotes, or \"all\"")),
    }
}

/// Like `text`, but a bare number goes to `parse` too, which knows what units to suggest.
fn quantity<'de, D: Deserializer<'de>, T>(input: D, parse: fn(&str) -> Result<T, Invalid>) -> Result<T, D::Error> {
    let text = match toml::Value::deserialize(input)? {
        toml::Value::String(text) => text,
        toml::Value::Integer(number) => number.to_string(),
        toml::Value::Float(number) => format!("{number:?}"),
        _ => return Err(must_be("a string")),
    };
    parse(&text).map_err(Invalid::into_serde)
}

fn within<E: Error>(size: u64, range: RangeInclusive<usize>, in_words: &str) -> Result<usize, E> {
    usize::try_from(size).ok().filter(|size| range.contains(size)).ok_or_else(|| must_be(in_words))
}

fn above_zero<E: Error>(span: Duration) -> Result<Duration, E> {
    if span.is_zero() { Err(must_be("more than zero")) } else { Ok(span) }
}

fn must_be<E: Error>(range: &str) -> E {
    E::invalid_value(Unexpected::Other("this value"), &range)
}

/// Visits a string or a list of strings, and reads each as a `T`.
struct OneOrMore<T>(PhantomData<T>);

impl<'de, T: DeserializeOwned> Visitor<'de> for OneOrMore<T> {
    type Value = Vec<T>;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a string")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Vec<T>, E> {
        Ok(vec![T::deserialize(StrDeserializer::<E>::new(text))?])
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Vec<T>, A::Error> {
        Ok(Vec::<Option<T>>::deserialize(SeqAccessDeserializer::new(items))?.into_iter().flatten().collect())
    }
}
