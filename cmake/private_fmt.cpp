// The part of fmt that is not in its ordinary headers, compiled once into the library, in the
// namespace that Dependencies.cmake gives it. Users then need no fmt, and may have any other.
#include <fmt/format-inl.h>

#include <locale>

FMT_BEGIN_NAMESPACE
namespace detail {

// What fmt's headers declare, and expect its library to instantiate.
template dragonbox::decimal_fp<float> dragonbox::to_decimal(float) noexcept;
template dragonbox::decimal_fp<double> dragonbox::to_decimal(double) noexcept;
template thousands_sep_result<char> thousands_sep_impl(locale_ref);
template char decimal_point_impl(locale_ref);
#if FMT_VERSION < 100000
template void vformat_to(buffer<char>&, string_view, format_args, locale_ref);
#elif FMT_VERSION < 110100
template void vformat_to(buffer<char>&, string_view, vformat_args<>::type, locale_ref);
#endif

}  // namespace detail

#if FMT_VERSION < 120000
template std::locale detail::locale_ref::get<std::locale>() const;
#else
template std::locale locale_ref::get<std::locale>() const;
#endif
FMT_END_NAMESPACE
