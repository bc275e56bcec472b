//! Library A, which prints its word when it is loaded.
#![no_std]

mod c;

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = announce;

extern "C" fn announce() {
    c::print(c"alpha");
}
