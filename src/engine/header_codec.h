// Translates between an engine's contents and the FlatBuffers header of engine_format.fbs.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "engine/blobs.h"
#include "engine/engine_file.h"

namespace camshaft {

/// The atom of each format::ExpressionKind after Sum.
inline constexpr std::array kAtomKindsInFiles = {Atom::Kind::kSymbol,   Atom::Kind::kFloorDiv, Atom::Kind::kMod,
                                                 Atom::Kind::kMin,      Atom::Kind::kMax,      Atom::Kind::kAtLeastZero,
                                                 Atom::Kind::kBroadcast};

/// The bulk data goes to `blobs`, which refers to the memory of `model` and `record`.
std::string encode_header(const Model& model, const EngineRecord& record, BlobWriter& blobs);
/// Trusts nothing in `header`, and checks the blobs in `data` against it.
EngineFile decode_header(std::string_view header, const SharedBytes& data);

}  // namespace camshaft
