//! Puts faults of TLS into words.

use std::{error::Error as StdError, io};

/// rustls shows most of its errors as debug text. `authorities` says where the trusted ones are.
pub(crate) fn fault(error: &rustls::Error, authorities: &str) -> String {
    use rustls::{CertificateError as Certificate, Error};
    let cause = match error {
        Error::InvalidCertificate(
            Certificate::ExpiredContext { .. } | Certificate::NotValidYetContext { .. },
        ) => "the server's certificate has expired or is not valid yet",
        Error::InvalidCertificate(
            Certificate::NotValidForNameContext { .. } | Certificate::NotValidForName,
        ) => "the server's certificate is for another name",
        Error::InvalidCertificate(Certificate::UnknownIssuer) => {
            return format!("no authority in {authorities} has issued the server's certificate");
        }
        Error::InvalidCertificate(_) => "the server's certificate is not valid for a web server",
        Error::InvalidMessage(_) => "the server does not speak TLS",
        Error::AlertReceived(alert) => {
            return format!(
                "the server ended the TLS handshake with alert {}",
                u8::from(*alert)
            );
        }
        _ => "the TLS handshake failed",
    };
    cause.into()
}

/// The source of an I/O error skips the error that it wraps.
pub(crate) fn error_in<'a>(error: &'a (dyn StdError + 'static)) -> Option<&'a rustls::Error> {
    match error.downcast_ref::<io::Error>() {
        Some(wrapper) => error_in(wrapper.get_ref()?),
        None => error.downcast_ref(),
    }
}
