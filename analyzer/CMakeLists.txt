include(${PROJECT_SOURCE_DIR}/cmake/AnalyzerLibraries.cmake)
find_package(CLI11 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/analyzer/cli/")
add_library(analyzer STATIC ${sources})
target_link_libraries(analyzer PUBLIC analyzer_libraries sanitizers)

file(GLOB verbs CONFIGURE_DEPENDS cli/*.cpp)
add_executable(cudatrace ${verbs})
target_link_libraries(cudatrace PRIVATE analyzer CLI11::CLI11)
target_compile_definitions(cudatrace PRIVATE CUDATRACE_VERSION="${PROJECT_VERSION}")
install(TARGETS cudatrace RUNTIME DESTINATION bin)
