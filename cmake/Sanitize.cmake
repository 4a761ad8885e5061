# CUDATRACE_SANITIZE instruments whatever links the interface target `sanitizers`: the analyzer and the GoogleTest
# executables. Programs and libraries that tests run under the shim stay plain, as a user's would be.

set(CUDATRACE_SANITIZE "" CACHE STRING "Sanitizers for the analyzer and the tests: address,undefined or thread")
set_property(CACHE CUDATRACE_SANITIZE PROPERTY STRINGS "" address,undefined thread)

add_library(sanitizers INTERFACE)
if(CUDATRACE_SANITIZE MATCHES "^(address,undefined|thread)$")
  target_compile_options(sanitizers INTERFACE
    -fsanitize=${CUDATRACE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  target_compile_definitions(sanitizers INTERFACE _GLIBCXX_ASSERTIONS)
  target_link_options(sanitizers INTERFACE -fsanitize=${CUDATRACE_SANITIZE})
elseif(CUDATRACE_SANITIZE)
  message(FATAL_ERROR "CUDATRACE_SANITIZE is '${CUDATRACE_SANITIZE}'; expected 'address,undefined' or 'thread'")
endif()
