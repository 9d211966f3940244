fn main() {
    // `sqlx::migrate!` cannot tell cargo about a file that is new.
    println!("cargo:rerun-if-changed=migrations");
}
