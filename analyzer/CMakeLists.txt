find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(ANALYZER_LIBS REQUIRED IMPORTED_TARGET libelf libdw libzstd liblz4 libxxhash libarchive)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/analyzer/cli/")
add_library(analyzer STATIC ${sources})
target_link_libraries(analyzer PUBLIC
  fmt::fmt nlohmann_json::nlohmann_json PkgConfig::ANALYZER_LIBS Threads::Threads sanitizers)

file(GLOB verbs CONFIGURE_DEPENDS cli/*.cpp)
add_executable(cudatrace ${verbs})
target_link_libraries(cudatrace PRIVATE analyzer CLI11::CLI11)
target_compile_definitions(cudatrace PRIVATE CUDATRACE_VERSION="${PROJECT_VERSION}")
install(TARGETS cudatrace RUNTIME DESTINATION bin)
