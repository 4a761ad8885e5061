include(${PROJECT_SOURCE_DIR}/cmake/AnalyzerLibraries.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/Demangler.cmake)
find_package(CLI11 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/analyzer/cli/")
list(FILTER sources EXCLUDE REGEX "/analyzer/attach/arch/")
file(GLOB machine CONFIGURE_DEPENDS attach/arch/${CMAKE_SYSTEM_PROCESSOR}/*.cpp)
add_library(analyzer STATIC ${sources} ${machine})
add_streaming_demangler(analyzer)
target_link_libraries(analyzer PUBLIC analyzer_libraries sanitizers)
# Nothing refers to a file that holds only a table of constraints, so an ordinary link would leave it out.
target_link_options(analyzer INTERFACE LINKER:--whole-archive $<TARGET_FILE:analyzer> LINKER:--no-whole-archive)

# Apart from the verbs, so that tests can give it verbs of their own.
add_library(command_line STATIC cli/command_line.cpp)
target_link_libraries(command_line PRIVATE analyzer CLI11::CLI11)
target_compile_definitions(command_line PRIVATE CUDATRACE_VERSION="${PROJECT_VERSION}")

file(GLOB verbs CONFIGURE_DEPENDS cli/*.cpp)
list(FILTER verbs EXCLUDE REGEX "/command_line.cpp$")
add_executable(cudatrace ${verbs})
target_link_libraries(cudatrace PRIVATE analyzer command_line)
target_compile_definitions(cudatrace PRIVATE CUDATRACE_VERSION="${PROJECT_VERSION}")
install(TARGETS cudatrace RUNTIME DESTINATION bin)

add_custom_target(manuals ALL)

# Installs what the command prints when it is given the remaining arguments.
function(install_printed folder name)
  set(path ${PROJECT_BINARY_DIR}/${folder}/${name})
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
  add_custom_command(OUTPUT ${path} COMMAND cudatrace ${ARGN} > ${path} DEPENDS cudatrace VERBATIM)
  target_sources(manuals PRIVATE ${path})
  install(FILES ${path} DESTINATION ${folder})
endfunction()

install_printed(share/man/man1 cudatrace.1 --print-man)
install_printed(share/bash-completion/completions cudatrace --print-completions bash)
install_printed(share/zsh/site-functions _cudatrace --print-completions zsh)
install_printed(share/fish/vendor_completions.d cudatrace.fish --print-completions fish)
