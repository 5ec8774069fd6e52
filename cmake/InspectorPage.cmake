# Joins the inspector's page, style and scripts into one string literal, for src/tools/inspection.cpp.

function(write_inspector_page)
  set(folder ${PROJECT_SOURCE_DIR}/src/tools/inspector)
  file(READ ${folder}/page.html page)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folder}/page.html)
  foreach(part style.css dagre/LICENSE dagre/dagre.min.js model.js graph.js panel.js main.js)
    file(READ ${folder}/${part} text)
    string(REPLACE "/* @${part}@ */" "${text}" page "${page}")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folder}/${part})
  endforeach()
  file(WRITE ${GENERATED_DIR}/inspector_page.new "R\"camshaft_page(${page})camshaft_page\"\n")
  file(COPY_FILE ${GENERATED_DIR}/inspector_page.new ${GENERATED_DIR}/inspector_page.inc ONLY_IF_DIFFERENT)
endfunction()

write_inspector_page()
