include(${PROJECT_SOURCE_DIR}/cmake/TestTools.cmake)
include(${CMAKE_CURRENT_SOURCE_DIR}/fake/CudaPrograms.cmake)

find_package(GTest REQUIRED)
include(GoogleTest)
target_link_libraries(GTest::gtest INTERFACE sanitizers)

# A cross build's tests run in an emulated machine, or name their emulator themselves.
unset(CMAKE_CROSSCOMPILING_EMULATOR)
set_property(TARGET Python3::Interpreter PROPERTY CROSSCOMPILING_EMULATOR)

# A fixture that needs optimisation asks for it.
set(CMAKE_C_FLAGS_RELEASE "")
set(CMAKE_CXX_FLAGS_RELEASE "")

# Registers a pytest file of the current folder as one test. Further arguments are its variables, as NAME=value.
function(add_pytest_suite name file)
  list(JOIN CUDATRACE_PYTHONS ":" pythons)
  add_test(NAME ${name} COMMAND ${CUDATRACE_PYTEST} ${CMAKE_CURRENT_SOURCE_DIR}/${file})
  set_property(TEST ${name} PROPERTY ENVIRONMENT
    BUILD=${PROJECT_BINARY_DIR} PYTHONS=${pythons} PYTHONDONTWRITEBYTECODE=1 ${ARGN})
endfunction()

# Each folder with a CMakeLists.txt is a suite or a fixture.
file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  get_filename_component(folder ${suite} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
