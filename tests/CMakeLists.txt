include(${PROJECT_SOURCE_DIR}/cmake/TestTools.cmake)
include(${CMAKE_CURRENT_SOURCE_DIR}/fake/CudaPrograms.cmake)

find_package(GTest REQUIRED)
include(GoogleTest)
target_link_libraries(GTest::gtest INTERFACE sanitizers)

# Each folder with a CMakeLists.txt is a suite or a fixture.
file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  get_filename_component(folder ${suite} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
