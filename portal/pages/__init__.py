"""What every page shares: components, access rules, replies and error pages."""
