//! Running a function before `main`.

/// Calls `$function` before `main` in every program that links the calling crate.
///
/// A test binary has no `main` of its own to call `init()` from; this is how it can still serve
/// as the helper. The function must not rely on anything that `main` sets up.
#[macro_export]
macro_rules! before_main {
    ($function:path) => {
        // SAFETY: the loader calls each pointer in this section as a C function, which this is.
        #[used]
        #[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array"))]
        #[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
        static BEFORE_MAIN: extern "C" fn() = {
            extern "C" fn call() {
                $function()
            }
            call
        };
    };
}
