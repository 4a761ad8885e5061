# A char is signed, as on x86-64, so that both builds read the same bytes alike. Landing pads and signed return addresses
# keep a protected process protected.
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-fsigned-char;-mbranch-protection=standard>"
  $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-psabi>)
# Pages may have 64 KiB. The shim writes to its own dynamic symbols, which must therefore share no page with code.
add_link_options(LINKER:-z,max-page-size=65536,-z,common-page-size=65536,-z,separate-code)

# The shim has its own unwinder here, so the targets of PrivateUnwind.cmake are empty.
add_library(unwind_headers INTERFACE)
add_custom_target(private_unwind)
