find_package(Python3 REQUIRED)
add_test(NAME layers COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/test_layers.py)
add_test(NAME layers.links COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/test_links.py)
