#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    deltafeed_fuzz::checks::lists(input);
});
