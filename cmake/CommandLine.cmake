# The `camshaft` command.

file(GLOB_RECURSE sources CONFIGURE_DEPENDS apps/cli/*.cpp)
add_executable(camshaft_cli ${sources})
set_target_properties(camshaft_cli PROPERTIES OUTPUT_NAME camshaft)
target_include_directories(camshaft_cli PRIVATE apps/cli)
target_link_libraries(camshaft_cli PRIVATE camshaft camshaft_internal)
install(TARGETS camshaft_cli RUNTIME DESTINATION bin)
