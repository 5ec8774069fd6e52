// The whole public API. docs/cpp.md introduces it.
#pragma once

#include <camshaft/context.h>
#include <camshaft/dtype.h>
#include <camshaft/engine.h>
#include <camshaft/error.h>
#include <camshaft/io.h>
#include <camshaft/load_plugin.h>
#include <camshaft/options.h>
#include <camshaft/quantize.h>
#include <camshaft/report.h>
#include <camshaft/sequence.h>
#include <camshaft/system.h>
#include <camshaft/tensor.h>
#include <camshaft/version.h>
