# What find_package(camshaft) finds.

include(CMakePackageConfigHelpers)
write_basic_package_version_file(${GENERATED_DIR}/camshaft-config-version.cmake COMPATIBILITY SameMajorVersion)
install(DIRECTORY include/camshaft DESTINATION include)
install(EXPORT camshaft NAMESPACE camshaft:: FILE camshaft-config.cmake DESTINATION lib/cmake/camshaft)
install(FILES ${GENERATED_DIR}/camshaft-config-version.cmake DESTINATION lib/cmake/camshaft)
