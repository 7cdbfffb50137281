// Written by coefficients.sollya. Polynomials start with their constant term.
#pragma once

#include "codegen/math/formula.h"

// ln 2; the first piece times an exponent is exact
static const Series LN2_PIECES = {
    .f32 = {2,
            {
                0x1.62e4p-1,
                0x1.7f7d1cp-20,
            }},
    .f64 = {2,
            {
                0x1.62e42fefa3p-1,
                0x1.3de6af278ece6p-42,
            }},
};

// log10(2), likewise
static const Series LOG10_2_PIECES = {
    .f32 = {2,
            {
                0x1.344p-2,
                0x1.3509f8p-18,
            }},
    .f64 = {2,
            {
                0x1.34413509f7p-2,
                0x1.3fde623e2566bp-43,
            }},
};

// pi, for use with FMA
static const Series PI_PIECES = {
    .f32 = {3,
            {
                0x1.921fb4p1,
                0x1.4442dp-23,
                0x1.84698ap-47,
            }},
    .f64 = {3,
            {
                0x1.921fb54442d18p1,
                0x1.1a62633145c06p-53,
                0x1.c1cd129024e09p-106,
            }},
};

// pi, in pieces whose products with a small number of half turns are exact
static const Series PI_SHORT_PIECES = {
    .f32 = {4,
            {
                0x1.921p1,
                0x1.f6ap-12,
                0x1.11p-25,
                0x1.68c234p-38,
            }},
    .f64 = {4,
            {
                0x1.921fb544p1,
                0x1.0b4611a6p-33,
                0x1.3198a2ep-68,
                0x1.b839a252049c1p-103,
            }},
};

// e^r, for |r| <= ln(2) / 2
static const Series EXP = {
    .f32 = {7,
            {
                0x1p0,
                0x1p0,
                0x1.fffff8p-2,
                0x1.55548cp-3,
                0x1.555b82p-5,
                0x1.123d02p-7,
                0x1.686aa2p-10,
            }},
    .f64 = {12,
            {
                0x1p0,
                0x1p0,
                0x1.000000000000cp-1,
                0x1.555555555551bp-3,
                0x1.555555554fe59p-5,
                0x1.111111111fa15p-7,
                0x1.6c16c185ee646p-10,
                0x1.a01a015587442p-13,
                0x1.a0199603d82e4p-16,
                0x1.71dec61c5626ap-19,
                0x1.28b0b201ca379p-22,
                0x1.ae1498634ea91p-26,
            }},
};

// the same to about 2 ULP
static const Series EXP_SHORT = {
    .f32 = {6,
            {
                0x1p0,
                0x1.fffff6p-1,
                0x1.fffdc4p-2,
                0x1.555a7ap-3,
                0x1.573acep-5,
                0x1.0fa386p-7,
            }},
    .f64 = {12,
            {
                0x1p0,
                0x1p0,
                0x1.000000000000cp-1,
                0x1.555555555551bp-3,
                0x1.555555554fe59p-5,
                0x1.111111111fa15p-7,
                0x1.6c16c185ee646p-10,
                0x1.a01a015587442p-13,
                0x1.a0199603d82e4p-16,
                0x1.71dec61c5626ap-19,
                0x1.28b0b201ca379p-22,
                0x1.ae1498634ea91p-26,
            }},
};

// (e^r - 1 - r) / r^2, for |r| <= ln(2) / 2
static const Series EXPM1 = {
    .f32 = {5,
            {
                0x1p-1,
                0x1.5554dep-3,
                0x1.55556cp-5,
                0x1.120adp-7,
                0x1.6ca9aap-10,
            }},
    .f64 = {11,
            {
                0x1p-1,
                0x1.5555555555557p-3,
                0x1.5555555555552p-5,
                0x1.1111111110051p-7,
                0x1.6c16c16c18932p-10,
                0x1.a01a01ac1e4dcp-13,
                0x1.a01a0197be225p-16,
                0x1.71de01aa5e89ep-19,
                0x1.27e500d7e3afdp-22,
                0x1.af4ed2a30f741p-26,
                0x1.1f3305ba9facdp-29,
            }},
};

// 2 atanh(s) = 2s + s^3 P(s^2), for |s| <= 3 - sqrt(8)
static const Series LOG = {
    .f32 = {3,
            {
                0x1.55557ap-1,
                0x1.995ed6p-2,
                0x1.31e096p-2,
            }},
    .f64 = {7,
            {
                0x1.5555555555592p-1,
                0x1.999999997ff2bp-2,
                0x1.24924941e082ap-2,
                0x1.c71c52148103dp-3,
                0x1.74663d045e55p-3,
                0x1.39a1e2da1a232p-3,
                0x1.2f041b9804b16p-3,
            }},
};

// the same for |s| <= 1/3
static const Series LOG_WIDE = {
    .f32 = {4,
            {
                0x1.555502p-1,
                0x1.99d1cep-2,
                0x1.1ebff8p-2,
                0x1.1ecc3cp-2,
            }},
    .f64 = {10,
            {
                0x1.5555555555535p-1,
                0x1.99999999a0745p-2,
                0x1.249249208cea6p-2,
                0x1.c71c741c18de6p-3,
                0x1.745cb40eb7413p-3,
                0x1.3b1dda148873cp-3,
                0x1.1067d89cc3faap-3,
                0x1.efd70281e8354p-4,
                0x1.55b6f30fc00b2p-4,
                0x1.5c733d3868d02p-3,
            }},
};

// 2 atanh(s) = 2s + s^3 (2/3 + s^2 P(s^2)), for |s| <= 3 - sqrt(8)
static const Series LOG_PRECISE = {
    .f64 = {7,
            {
                0x1.9999999999b31p-2,
                0x1.2492492457be5p-2,
                0x1.c71c722d886d6p-3,
                0x1.745ce9d73ea9dp-3,
                0x1.3b1eee4e78441p-3,
                0x1.0f7fb301da41bp-3,
                0x1.0e44b7cdc2d19p-3,
            }},
};

// sin(s) = s + s^3 P(s^2), for |s| up to a little past pi / 2
static const Series SIN = {
    .f32 = {4,
            {
                -0x1.55554cp-3,
                0x1.110ed4p-7,
                -0x1.9f6f2p-13,
                0x1.5da7f2p-19,
            }},
    .f64 = {8,
            {
                -0x1.5555555555555p-3,
                0x1.11111111110c6p-7,
                -0x1.a01a01a014aa3p-13,
                0x1.71de3a5289248p-19,
                -0x1.ae6454c83cb29p-26,
                0x1.6123c9ae52034p-33,
                -0x1.ae42969ce0197p-41,
                0x1.8818510091f97p-49,
            }},
};

// sinh(s) = s + s^3 P(s^2), for |s| <= 1
static const Series SINH = {
    .f32 = {3,
            {
                0x1.555598p-3,
                0x1.10f768p-7,
                0x1.ab3fdp-13,
            }},
    .f64 = {7,
            {
                0x1.5555555555556p-3,
                0x1.111111111104p-7,
                0x1.a01a01a0318d8p-13,
                0x1.71de3a40565e2p-19,
                0x1.ae646b4d5f193p-26,
                0x1.6118df717748ep-33,
                0x1.b52ebddfaa7a6p-41,
            }},
};

// asin(s) = s + s^3 P(s^2), for |s| <= 1/2
static const Series ASIN = {
    .f32 = {5,
            {
                0x1.5555c8p-3,
                0x1.330206p-4,
                0x1.747b72p-5,
                0x1.8c415ap-6,
                0x1.5959aap-5,
            }},
    .f64 = {12,
            {
                0x1.555555555539p-3,
                0x1.333333336e80fp-4,
                0x1.6db6db427a4f8p-5,
                0x1.f1c72c38fb342p-6,
                0x1.6e89f440197a7p-6,
                0x1.1c6be1a687738p-6,
                0x1.c6fdc1aaa5333p-7,
                0x1.8ec2fca604435p-7,
                0x1.abcf5cd7c44efp-8,
                0x1.3ff4a990b2879p-6,
                -0x1.09d32833a0d94p-6,
                0x1.056d6c8139f2bp-5,
            }},
};

// atan(s) = s + s^3 P(s^2), for |s| <= 1
static const Series ATAN = {
    .f32 = {8,
            {
                -0x1.5554dcp-2,
                0x1.9978eep-3,
                -0x1.230abp-3,
                0x1.b4dfdcp-4,
                -0x1.3553f4p-4,
                0x1.61f756p-5,
                -0x1.0c23fep-6,
                0x1.7ec1c4p-9,
            }},
    .f64 = {20,
            {
                -0x1.5555555555526p-2, 0x1.99999999955b4p-3,  -0x1.249249237f57dp-3,  0x1.c71c717fcf76cp-4,
                -0x1.745d11ae74c4fp-4, 0x1.3b13669a29d18p-4,  -0x1.110e5126faca4p-4,  0x1.e1bba66bf96ccp-5,
                -0x1.ae5e72c03aba6p-5, 0x1.82dad79a8374dp-5,  -0x1.59a3ff235644p-5,   0x1.2c2e5cbf76fcdp-5,
                -0x1.e9fa0d6f21606p-6, 0x1.683cc93ceceebp-6,  -0x1.c78fccc766f4bp-7,  0x1.d7b926ecf5435p-8,
                -0x1.7a3999f8427d3p-9, 0x1.b3faca8e051d5p-11, -0x1.3f364c30009c4p-13, 0x1.bbed9daad02f7p-17,
            }},
};

// s / tanh(s) = P(s^2), for |s| <= ln(2) / 4
static const Series TANH = {
    .f32 = {3,
            {
                0x1p0,
                0x1.55551ep-2,
                -0x1.6aa3d6p-6,
            }},
    .f64 = {6,
            {
                0x1p0,
                0x1.555555555553ep-2,
                -0x1.6c16c16bebc1ep-6,
                0x1.1566aaf21adap-9,
                -0x1.bbd41bb2bac0bp-13,
                0x1.6376488870685p-16,
            }},
};

// erf(s) = s + s P(s^2), for |s| <= 1
static const Series ERF_SMALL = {
    .f64 = {12,
            {
                0x1.06eba8214db68p-3,
                -0x1.812746b0379b5p-2,
                0x1.ce2f21a040b02p-4,
                -0x1.b82ce311f7069p-6,
                0x1.565bccf908894p-8,
                -0x1.c02db03ff6859p-11,
                0x1.f9a2bb4bba0e4p-14,
                -0x1.f4ca5bb2856d7p-17,
                0x1.b9807f233887cp-20,
                -0x1.5c0bc3130e21dp-23,
                0x1.d73d744d56748p-27,
                -0x1.ac1a4196e188cp-31,
            }},
};

// log(erfc(1 + d)), for 0 <= d <= 5
static const Series LOG_ERFC = {
    .f64 = {16,
            {
                -0x1.d97fbf27aa2a4p0,
                -0x1.51c9b0006c049p1,
                -0x1.afabc11a42826p-1,
                -0x1.5477f07c8120dp-5,
                0x1.48c9cedebc1fdp-7,
                -0x1.033eeb7adfeb9p-9,
                0x1.f195d83a4f4a5p-13,
                0x1.bb50def496c2bp-16,
                -0x1.cc305f0ec2ecep-16,
                0x1.4e86f6e6ff1c3p-17,
                -0x1.43b3b3a9cd6c8p-19,
                0x1.a8f1ea83c11bcp-22,
                -0x1.37f63c6716f6ap-25,
                -0x1.817564a843e4ep-33,
                0x1.dc9eb4d66c6bap-32,
                -0x1.27b72ba684a15p-35,
            }},
};

// erfc(a) = (1 - (a + a P(a)) / 4)^4, for 0 <= a <= 3.9375
static const Series ERFC_ROOT = {
    .f32 = {10,
            {
                0x1.06eba6p-3,
                0x1.e8ecdep-2,
                -0x1.fac99ap-5,
                -0x1.30ea12p-4,
                0x1.382d94p-8,
                0x1.02b504p-7,
                -0x1.d18c04p-11,
                -0x1.11c632p-11,
                0x1.304b4ap-13,
                -0x1.759898p-17,
            }},
};

// erfc(a / sqrt(2)) = (1 - a P(a))^8, for 0 <= a <= 6
static const Series GELU_ROOT = {
    .f32 = {8,
            {
                0x1.988454p-4,
                0x1.1d34bcp-5,
                0x1.833b96p-11,
                -0x1.afd582p-10,
                -0x1.148f4cp-15,
                0x1.0ce01ep-14,
                -0x1.079502p-17,
                0x1.42278ep-22,
            }},
};
