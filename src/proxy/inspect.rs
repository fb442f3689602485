//! What the admin port may ask the proxy.
