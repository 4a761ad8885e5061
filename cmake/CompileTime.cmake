# Two ways to compile faster. Both touch only the analyzer and the GoogleTest executables: the shim is always built
# as it ships, and the programs that tests run under it keep their own files and flags.

option(CUDATRACE_UNITY "Compile each folder of the analyzer and of the tests as one unit" OFF)
option(CUDATRACE_QUICK_BUILD "Leave the analyzer and the tests unoptimised" OFF)

# One unit a folder, not a batch of so many files: a new file then never makes two distant files meet.
function(unify_by_folder target)
  get_target_property(sources ${target} SOURCES)
  get_target_property(base ${target} SOURCE_DIR)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  foreach(source IN LISTS sources)
    get_filename_component(source ${source} ABSOLUTE BASE_DIR ${base})
    get_filename_component(folder ${source} DIRECTORY)
    file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${folder})
    string(REGEX REPLACE "^analyzer/" "" folder ${folder})
    string(MAKE_C_IDENTIFIER ${folder} folder)
    set_source_files_properties(${source} TARGET_DIRECTORY ${target} PROPERTIES UNITY_GROUP ${folder})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  # g++ takes the included .cpp files for headers.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
endfunction()

function(shorten_compile_time directory)
  get_directory_property(targets DIRECTORY ${directory} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(libraries ${target} LINK_LIBRARIES)
    if(NOT "${target};${libraries}" MATCHES "(^|;)(analyzer|GTest::[a-z_]+)(;|$)")
      continue()
    endif()
    if(CUDATRACE_UNITY)
      unify_by_folder(${target})
    endif()
    if(CUDATRACE_QUICK_BUILD)
      target_compile_options(${target} PRIVATE -O0 -UNDEBUG)
    endif()
  endforeach()

  get_directory_property(subdirectories DIRECTORY ${directory} SUBDIRECTORIES)
  foreach(subdirectory IN LISTS subdirectories)
    shorten_compile_time(${subdirectory})
  endforeach()
endfunction()

shorten_compile_time(${PROJECT_SOURCE_DIR})
