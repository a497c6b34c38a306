// How a user's words become names in PTX. Those in comments go through ir::Comment::from().
#pragma once

#include <string>
#include <string_view>

namespace ptxgen::detail {

/// Whether the words can stand in PTX as they are: ASCII letters, digits and '_', no digit first.
bool is_identifier(std::string_view name);

/// Whether the assembler has its own use for an identifier.
bool is_reserved(std::string_view name);

/// What a register's number is appended to. It ends in no digit, and is no special register's.
std::string stem_for(std::string_view name);

/// The words as a message can quote them: on one line, and with no NUL to cut the message short.
std::string quotable(std::string_view words);

}  // namespace ptxgen::detail
