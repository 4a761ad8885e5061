add_library(story STATIC story.cpp)
target_link_libraries(story PUBLIC analyzer)
target_compile_definitions(story PRIVATE CUDATRACE_API_TABLES="${PROJECT_SOURCE_DIR}/shim/hook/api")
