include(${PROJECT_SOURCE_DIR}/cmake/PrivateUnwind.cmake)
