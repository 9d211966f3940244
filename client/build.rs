fn main() {
    // The client starts before every tool call of an agent, and a position-independent executable
    // spends part of that time on relocations. Libraries, heap and stack still get random addresses.
    let is_set_to = |key, value| std::env::var(key).is_ok_and(|found| found == value);
    let is_static =
        std::env::var("CARGO_CFG_TARGET_FEATURE").is_ok_and(|all| all.contains("crt-static"));
    if is_set_to("CARGO_CFG_TARGET_OS", "linux")
        && is_set_to("CARGO_CFG_TARGET_ENV", "gnu")
        && !is_static
    {
        println!("cargo:rustc-link-arg-bins=-no-pie");
    }
    println!("cargo:rerun-if-changed=build.rs");
}
